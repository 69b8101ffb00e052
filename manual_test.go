package spillway_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/adapter/spillhttp"
)

// firstBlock returns the first code block in this language on a page of the manual.
func firstBlock(t *testing.T, page, language string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("docs", page))
	if err != nil {
		t.Fatal(err)
	}
	for _, block := range codeBlock.FindAllStringSubmatch(strings.ReplaceAll(string(text), "\r\n", "\n"), -1) {
		if block[1] == language {
			return block[2]
		}
	}
	t.Fatalf("%s has no %s block", page, language)
	return ""
}

// Each sample runs under its page's first rules, and must print the page's first text block.
func TestTaskPagesShowWhatTheirSamplesPrint(t *testing.T) {
	for page, sample := range map[string]func(context.Context, *spillway.Guard){
		"degrade.md":      degradeSample,
		"dependencies.md": dependencySample,
		"quotas.md":       quotaSample,
		"tenants.md":      tenantSample,
		"workers.md":      workerSample,
	} {
		t.Run(page, func(t *testing.T) {
			out, err := os.Create(filepath.Join(t.TempDir(), "stdout"))
			if err != nil {
				t.Fatal(err)
			}
			defer out.Close()
			stdout := os.Stdout
			synctest.Test(t, func(t *testing.T) {
				guard := guardFrom(firstBlock(t, page, "yaml"))
				defer guard.Close()
				os.Stdout = out
				defer func() { os.Stdout = stdout }()
				sample(t.Context(), guard)
			})
			got, err := os.ReadFile(out.Name())
			if want := firstBlock(t, page, "text"); err != nil || string(got) != want {
				t.Errorf("printed (%v):\n%swant:\n%s", err, got, want)
			}
		})
	}
}

func dependencySample(ctx context.Context, guard *spillway.Guard) {
	fetchStock := func(ctx context.Context) (int, error) {
		fmt.Println("asking for stock")
		<-ctx.Done() // the dependency hangs
		return 0, ctx.Err()
	}
	count, err := spillway.Call(ctx, guard.Resource("stock"), fetchStock)
	fmt.Println(count, err)
}

func degradeSample(ctx context.Context, guard *spillway.Guard) {
	fetchTips := func(context.Context) (string, error) {
		return "", errors.New("connection refused")
	}
	noTips := func(_ context.Context, cause error) (string, error) {
		return "No tips today: " + cause.Error(), nil
	}
	fmt.Println(spillway.CallOr(ctx, guard.Resource("tips"), fetchTips, noTips))
}

func quotaSample(ctx context.Context, guard *spillway.Guard) {
	geocode := succeed
	start := time.Now()
	for i := range 101 {
		err := guard.Resource("maps.geocode").Do(ctx, geocode)
		if i%50 == 0 {
			fmt.Println("call", i+1, "after", time.Since(start), err)
		}
	}
}

func workerSample(ctx context.Context, guard *spillway.Guard) {
	messages, send := make([]string, 1000), func(context.Context, string) error { return nil }
	requeue := func(string) { fmt.Println("requeued") }

	ctx = spillway.WithWait(spillway.WithPriority(ctx, spillway.Background))
	start := time.Now()
	for _, message := range messages {
		err := guard.Resource("mail").Do(ctx, func(ctx context.Context) error { return send(ctx, message) })
		if err != nil {
			requeue(message)
		}
	}
	fmt.Println(len(messages), "messages in", time.Since(start))
}

func tenantSample(_ context.Context, guard *spillway.Guard) {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /api/{name}", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok") })
	authenticate := func(r *http.Request) (account struct{ ID, Plan string }) {
		account.ID, account.Plan, _ = r.BasicAuth()
		return account
	}

	protected := spillhttp.Middleware(guard)(mux)
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		account := authenticate(r)
		ctx := spillway.WithKey(r.Context(), "tenant", account.ID)
		ctx = spillway.WithPlan(ctx, account.Plan)
		protected.ServeHTTP(w, r.WithContext(ctx))
	})

	for _, account := range [][2]string{{"ann", "free"}, {"bob", "pro"}} {
		statuses := map[int]int{}
		for range 30 {
			w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/api/items", nil)
			r.SetBasicAuth(account[0], account[1])
			handler.ServeHTTP(w, r)
			statuses[w.Code]++
		}
		fmt.Printf("%s (%s): %d served, %d got status 429\n", account[0], account[1], statuses[http.StatusOK], statuses[http.StatusTooManyRequests])
	}
}

// The provider counts calls as they arrive, after a delay that varies by the page's margin.
func TestTheManualsQuotaHoldsAtTheProvider(t *testing.T) {
	const quota, margin, seconds = 50, 100 * time.Millisecond, 30
	synctest.Test(t, func(t *testing.T) {
		guard := guardFrom(firstBlock(t, "quotas.md", "yaml"))
		defer guard.Close()
		var (
			mu       sync.Mutex
			arrivals []time.Duration
			callers  sync.WaitGroup
		)
		start := time.Now()
		for caller := range 60 {
			callers.Go(func() {
				time.Sleep(time.Duration(caller) * 17 * time.Millisecond)
				for time.Since(start) < seconds*time.Second {
					_ = guard.Resource(fmt.Sprint("maps.", caller%3)).Do(t.Context(), func(context.Context) error {
						mu.Lock()
						defer mu.Unlock()
						delay := margin * time.Duration(len(arrivals)%7) / 7
						arrivals = append(arrivals, time.Since(start)+delay)
						return nil
					})
					time.Sleep(time.Duration(caller+1) * time.Millisecond)
				}
			})
		}
		callers.Wait()
		if len(arrivals) < quota*seconds*8/10 {
			t.Fatalf("only %d calls were made in %d s", len(arrivals), seconds)
		}
		slices.Sort(arrivals)
		for i, at := range arrivals[quota:] {
			if span := at - arrivals[i]; span < time.Second {
				t.Fatalf("%d calls arrived in %v", quota+1, span)
			}
		}
	})
}
