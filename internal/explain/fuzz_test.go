package explain

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/batch"
	"github.com/spillway/spillway/internal/ruledoc"
)

func explainAndRewrite(t *testing.T, file ruledoc.File) {
	Warnings(file)
	if words := described(file); strings.Contains(words, "(PANIC=") { // fmt recovers from a String method
		t.Fatal(words)
	}
	file.Rules.Version = 1
	text, err := ruledoc.Encode(file.Rules, nil)
	must(t, err)
	if !reflect.DeepEqual(parse(t, string(text)).Rules, file.Rules) {
		t.Fatalf("other rules came back from\n%s", text)
	}
}

// FuzzRulesInForce puts one valid set of rules after another in force, and makes
// every kind of call under each. Mutated text is seldom valid, so each three
// bytes of the input choose a key and a value for it, often an extreme one.
func FuzzRulesInForce(f *testing.F) {
	keys := keysUnder(reflect.TypeFor[spillway.Rules](), nil)
	for step := 1; step < 8; step += 2 {
		var seed []byte
		for i := step; i < len(keys); i += step {
			seed = append(seed, byte(i>>8), byte(i), byte(step/2))
		}
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, choices []byte) {
		synctest.Test(t, func(t *testing.T) {
			g, err := spillway.New(spillway.Config{Logger: slog.New(slog.DiscardHandler)})
			must(t, err)
			defer g.Close()
			chosen := tree{}
			for n := 1; len(choices) >= 3 && n <= 200; n, choices = n+1, choices[3:] {
				key := keys[(int(choices[0])<<8|int(choices[1]))%len(keys)]
				next := chosen.with(key.path, key.values[int(choices[2])%len(key.values)])
				file, err := ruledoc.Parse("", []byte(next.String()))
				if err != nil {
					continue
				}
				chosen = next
				must(t, g.Apply(file.Rules))
				if t.Log(chosen); n%8 == 0 || len(choices) < 6 {
					explainAndRewrite(t, file)
					exercise(t.Context(), g)
				}
			}
		})
	})
}

// A key is a place in a rule file, with values to try there.
type key struct{ path, values []string }

func keysUnder(t reflect.Type, path []string) (keys []key) {
	for _, f := range ruledoc.Fields(t) {
		k := key{path: append(path[:len(path):len(path)], f.Key)}
		if f.Type.Kind() == reflect.Map {
			k.path = append(k.path, "a")
		}
		switch inner := ruledoc.Element(f.Type); {
		case inner.Kind() == reflect.Struct:
			keys = append(keys, keysUnder(inner, k.path)...)
			k.values = []string{"{}", "{max_concurrent: 1, key: a}", "[]"}
		case inner == reflect.TypeFor[time.Duration]():
			k.values = []string{"1s", "1ns", "8784h", "0", "1ms", "100ms", "99ns", "1h"}
		case inner.Kind() == reflect.Bool:
			k.values = []string{"false", "true"}
		case inner.Kind() == reflect.String:
			k.values = []string{"a", "sliding", "fixed", "fleet", "b", "'*'", "''"}
		default:
			k.values = []string{"1", "2", "0.5", "0", "10", "100", "1000", "1e6", "1e9", "1e12", "1e15", "1e300", "1e-7", "5e-324", "0.9999999999999999", "1.0000000000000002"}
		}
		keys = append(keys, k)
	}
	return keys
}

// A tree is a rule file in the making. A value is a key with a nil tree.
type tree map[string]tree

func (t tree) with(path []string, value string) tree {
	if len(path) == 0 {
		return tree{value: nil}
	}
	next := tree{}
	for key, inner := range t {
		if inner != nil {
			next[key] = inner
		}
	}
	next[path[0]] = t[path[0]].with(path[1:], value)
	return next
}

func (t tree) String() string {
	var parts []string
	for key, inner := range t {
		if inner == nil {
			return key
		}
		parts = append(parts, fmt.Sprintf("%s: %v", key, inner))
	}
	return "{" + strings.Join(parts, ", ") + "}"
}

// exercise makes calls that succeed, fail and are slow.
func exercise(ctx context.Context, g *spillway.Guard) {
	r := g.Resource("a")
	for i := range 6 {
		ctx, cancel := context.WithTimeout(spillway.WithCaller(spillway.WithKey(batch.WithScope(ctx), "a", "a"), "a"), 3*time.Second)
		work := func(ctx context.Context) (int, error) {
			select {
			case <-ctx.Done():
			case <-time.After(time.Duration(1+i%3*400) * time.Millisecond):
			}
			if i%2 == 0 {
				return 0, errors.New("failed")
			}
			return i, nil
		}
		future := spillway.Go(ctx, r, work)
		_, _ = spillway.CallOr(ctx, r, work, func(context.Context, error) (int, error) { return 0, nil })
		_, _ = spillway.NewLoader(r, func(ctx context.Context, _ int) (int, error) { return work(ctx) }).Get(ctx, i)
		if permit, err := r.Enter(ctx, spillway.Inbound(), spillway.Weight(1+i)); err == nil {
			_ = permit.Done(nil)
		}
		<-future.Done()
		cancel()
	}
	synctest.Wait()
	g.Snapshot()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
