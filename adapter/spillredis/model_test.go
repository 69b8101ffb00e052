package spillredis_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/spillway/spillway/internal/testenv"
)

var seeds = flag.Int("seeds", 4, "how many random sequences to try")

// A model is a fleet, and the rules that it should run. A rule file is known by its limit.
type model struct {
	t         *testing.T
	rand      *rand.Rand
	server    *testenv.Redis
	client    *redis.Client
	follower  instance
	instances []modelled
	// edits has, by file, the edits and pushes made on it. The last is in force,
	// unless Redis lost it while no instance had the file.
	edits map[int][]int
	lost  map[int]bool
	next  int // the limit of the next edit or push
}

type modelled struct {
	instance
	file int
}

func (m *model) start(file int) {
	m.instances = append(m.instances, modelled{join(m.t, m.client, patient, limitOf(file)), file})
}

func (m *model) stop(n int) {
	must(m.t, m.instances[n].Close())
	m.instances = slices.Delete(m.instances, n, n+1)
}

// lose notes that Redis has lost the rules, and waits until it has them back.
func (m *model) lose() {
	for file := range m.edits {
		m.lost[file] = m.lost[file] || !slices.ContainsFunc(m.instances, func(i modelled) bool { return i.file == file })
	}
	for _, i := range m.instances {
		eventually(m.t, "the rules are restored", func() bool {
			stored := m.client.HVals(background, "spillway:1:{shop}:rules").Val()
			return slices.Contains(stored, i.Guard().Snapshot().Rules.Version)
		})
	}
}

func (m *model) step() (what string) {
	n, file := m.rand.IntN(len(m.instances)), 1+m.rand.IntN(3)
	picked := &m.instances[n]
	m.next++
	switch m.rand.IntN(11) {
	case 0, 1:
		m.start(file)
		return fmt.Sprint("start one with ", file)
	case 2:
		if len(m.instances) > 1 {
			m.stop(n)
		}
		return "stop one"
	case 3:
		for range m.instances {
			m.start(file)
			m.stop(0)
		}
		return fmt.Sprint("roll out ", file)
	case 4:
		before := slices.Clone(m.instances)
		for range before {
			m.stop(0)
		}
		for _, i := range before {
			m.start(i.file)
		}
		return "restart all"
	case 5:
		writeRules(m.t, picked.path, limitOf(file))
		eventually(m.t, "the file is read", func() bool { return picked.file == file || m.has(picked, file) })
		picked.file = file
		return fmt.Sprint("change one's file to ", file)
	case 6, 7:
		must(m.t, picked.edit(limitOf(m.next)))
		m.edits[picked.file], m.lost[picked.file] = append(m.edits[picked.file], m.next), false
		return fmt.Sprint("edit ", picked.file, " to ", m.next)
	case 8:
		push(m.t, m.client, limitOf(m.next))
		for _, i := range m.instances {
			m.edits[i.file], m.lost[i.file] = append(m.edits[i.file], m.next), false
		}
		return fmt.Sprint("push ", m.next)
	case 9:
		key := []string{"rules", "files", "instances", "history", "published"}[m.rand.IntN(5)]
		must(m.t, m.client.Del(background, "spillway:1:{shop}:"+key).Err())
		m.lose()
		return "evict " + key
	}
	m.server.Kill()
	must(m.t, m.server.Start())
	m.lose()
	return "restart Redis"
}

// has reports whether i has taken up file. After a push, its rules need not show that.
func (m *model) has(i *modelled, file int) bool {
	members := m.client.ZRange(background, "spillway:1:{shop}:files", 0, -1).Val()
	return slices.Contains(members, digestOf(limitOf(file))+" "+i.id)
}

// wrong says how the fleet differs from the model, if it does.
func (m *model) wrong() string {
	votes, runs := map[int]int{}, map[int]int{}
	for _, i := range m.instances {
		got, want := int(i.status().Limit), append([]int{i.file}, m.edits[i.file]...)
		if !m.lost[i.file] {
			want = want[len(want)-1:]
		}
		if other, ok := runs[i.file]; !slices.Contains(want, got) || ok && other != got || i.status().Degraded {
			return fmt.Sprintf("an instance with file %d runs %d, want one of %v", i.file, got, want)
		}
		votes[i.file]++
		runs[i.file] = got
	}
	for file, limit := range runs {
		leads := !slices.ContainsFunc(m.instances, func(i modelled) bool { return votes[i.file] > votes[file] })
		if leads && int(m.follower.status().Limit) == limit && inForce(m.client) == limitOf(limit) {
			return ""
		}
	}
	return fmt.Sprintf("the follower runs %v; the files have %v instances, which run %v", m.follower.status().Limit, votes, runs)
}

func TestAnySequenceLeavesEachInstanceOnItsFileOrTheEditOfIt(t *testing.T) {
	t.Parallel()
	for seed := range *seeds {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			t.Parallel()
			m := &model{t: t, rand: rand.New(rand.NewPCG(uint64(seed), 0)), server: testenv.NewRedis(t), edits: map[int][]int{}, lost: map[int]bool{}, next: 100}
			m.client = m.server.Client(t)
			m.follower = join(t, m.client, patient, "")
			m.start(1)
			for range 20 {
				t.Log(m.step())
				for deadline := time.Now().Add(patience); ; time.Sleep(10 * time.Millisecond) {
					if wrong := m.wrong(); wrong == "" {
						break
					} else if time.Now().After(deadline) {
						t.Fatal(wrong)
					}
				}
			}
		})
	}
}
