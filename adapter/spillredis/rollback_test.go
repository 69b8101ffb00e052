package spillredis_test

import (
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/spillway/spillway/adapter/spillredis"
	"github.com/spillway/spillway/internal/testenv"
)

func TestACanaryHarmsOnlyItself(t *testing.T) {
	t.Parallel()
	client := testenv.NewRedis(t).Client(t)
	good, follower := join(t, client, patient, limitOf(100)), join(t, client, patient, "")
	canary := join(t, client, patient, limitOf(0))
	if canary.call(background) == nil {
		t.Error("the canary does not run its own file")
	}
	settled(t, 100, good, follower)
	must(t, canary.edit(limitOf(1)))
	must(t, canary.Close())
	settled(t, 100, good, follower, join(t, client, patient, limitOf(100)))
	if got := inForce(client); got != limitOf(100) {
		t.Errorf("the history begins with %q", got)
	}
}

func TestAFileThatIsChangedBackRollsBack(t *testing.T) {
	t.Parallel()
	client := testenv.NewRedis(t).Client(t)
	a, follower := join(t, client, patient, limitOf(1)), join(t, client, patient, "")
	for _, limit := range []int{2, 1, 2} {
		writeRules(t, a.path, limitOf(limit))
		settled(t, float64(limit), a, follower)
	}
	wantOrigins(t, client, "rollback", "rollback", "deploy", "deploy")
}

func TestAnEditEndsWhenItIsDeployedAsAFile(t *testing.T) {
	t.Parallel()
	client := testenv.NewRedis(t).Client(t)
	a := join(t, client, patient, limitOf(1))
	must(t, a.edit(limitOf(2)))
	writeRules(t, a.path, limitOf(2))
	wantOrigins(t, client, "deploy", "edit", "deploy")
	writeRules(t, a.path, limitOf(1))
	settled(t, 1, a)
}

func TestFollowersLeaveAFileThatNoInstanceHas(t *testing.T) {
	t.Parallel()
	for name, pushed := range map[string]float64{"for their own": 0, "for the last push": 5} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			client := testenv.NewRedis(t).Client(t)
			config := patient
			config.Rules = spillredis.FollowRules
			follower, want := join(t, client, config, limitOf(3)), 3.0
			if pushed > 0 {
				want = pushed
				push(t, client, limitOf(5))
			}
			canary := join(t, client, patient, limitOf(1))
			settled(t, 1, canary, follower)
			must(t, canary.Close())
			eventually(t, "the canary's rules are gone", func() bool { return follower.status().Limit == want })
		})
	}
}

func TestAKilledInstancesFileLapses(t *testing.T) {
	t.Parallel()
	server := testenv.NewRedis(t)
	cut := server.Client(t)
	join(t, cut, patient, limitOf(1))
	follower := join(t, server.Client(t), patient, "")
	settled(t, 1, follower)
	must(t, cut.Close())
	settled(t, 2, join(t, server.Client(t), patient, limitOf(2)), follower)
}

func TestAPushReachesInstancesThatAreDownOrCutOff(t *testing.T) {
	t.Parallel()
	server := testenv.NewRedis(t)
	client := server.Client(t)
	must(t, join(t, client, patient, limitOf(1)).Close())
	push(t, client, limitOf(2))
	settled(t, 2, join(t, client, patient, limitOf(1)))

	link := newLink(t, server)
	link.down.Store(true)
	cutOff := join(t, link.client, patient, limitOf(3))
	time.Sleep(250 * time.Millisecond) // Redis knows the file's age only to within a round trip
	push(t, client, limitOf(4))
	link.down.Store(false)
	settled(t, 4, cutOff)
}

func TestAFollowerKeepsItsRulesWhileTheFleetReportsAfterAFlush(t *testing.T) {
	t.Parallel()
	server := testenv.NewRedis(t)
	client, link := server.Client(t), newLink(t, server)
	good, follower := join(t, link.client, patient, limitOf(100)), join(t, client, patient, "")
	join(t, link.client, patient, limitOf(100))
	join(t, client, patient, limitOf(1))
	settled(t, 100, good, follower)
	applied := follower.Guard().Generation()

	link.down.Store(true) // so that the canary reports first
	must(t, client.FlushAll(background).Err())
	reported := func() bool { return client.ZCard(background, "spillway:1:{shop}:instances").Val() >= 2 }
	eventually(t, "the canary and the follower have reported", reported)
	link.down.Store(false)
	eventually(t, "the majority leads again", func() bool { return inForce(client) == limitOf(100) })
	if follower.Guard().Generation() != applied {
		t.Errorf("the follower's rules changed: %v", follower.Guard().Snapshot().Events)
	}
}

func TestOnlyTheLatestRetiredFilesAreKept(t *testing.T) {
	t.Parallel()
	client := testenv.NewRedis(t).Client(t)
	a := join(t, client, patient, limitOf(1))
	must(t, a.edit(limitOf(2)))
	fields := func(canaries int) int64 {
		for range canaries {
			must(t, join(t, client, patient, limitOf(1)+"# "+strconv.Itoa(rand.Int())).Close())
		}
		return client.HLen(background, "spillway:1:{shop}:rules").Val()
	}
	if before, after := fields(20), fields(10); after > before {
		t.Errorf("the hash grew from %d fields to %d", before, after)
	}
	must(t, a.Close())
	settled(t, 2, join(t, client, patient, limitOf(1)))
}
