package worker

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/crdsplit/crdsplit/packager/internal/render"
)

// parentVariable makes the test binary a program that has one busy worker.
const parentVariable = "WORKER_TEST_ADDRESS"

func TestMain(m *testing.M) {
	Serve()
	if address := os.Getenv(parentVariable); address != "" {
		_, err := connectAndSpin.Run(context.Background(), NewPool(Options{}), address, nil)
		panic(err)
	}
	os.Exit(m.Run())
}

var errReason = errors.New("a reason")

type detailError struct{ Field string }

func (e *detailError) Error() string { return "at " + e.Field }

func init() { KeepErrorType[*detailError]() }

var echo = Define("echo", func(_ context.Context, in map[string]any, _ Progress) (map[string]any, error) {
	return in, nil
})

// behave does what it is told, and returns the ID of its process.
var behave = Define("behave", func(_ context.Context, how string, progress Progress) (int, error) {
	switch how {
	case "fail":
		return 0, fmt.Errorf("outer: %w", errors.Join(errReason, &detailError{"spec"}))
	case "panic":
		panic("oops")
	case "recurse":
		return recurse(0), nil
	case "allocate at once":
		return len(strings.Repeat("x", 8<<30)), nil
	case "allocate in steps":
		for kept := []string{}; ; {
			kept = append(kept, strings.Repeat("x", 1<<20))
		}
	case "make garbage":
		for range 400 {
			garbage = strings.Repeat("x", 1<<20)
		}
	case "spin":
		spin()
	case "report":
		progress(1, 2)
		progress(2, 2)
	}
	return os.Getpid(), nil
})

var connectAndSpin = Define("connect", func(ctx context.Context, address string, _ Progress) (int, error) {
	connection, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return 0, err
	}
	defer connection.Close()
	fmt.Fprintln(connection, "busy")
	spin()
	return 0, nil
})

var garbage string

func recurse(depth int) int {
	if depth < 0 {
		return 0
	}
	return recurse(depth+1) + 1
}

func spin() {
	for n := 0; n >= 0; n++ {
		garbage = ""
	}
}

func newTestPool(t *testing.T, opts Options) *Pool {
	t.Helper()
	pool := NewPool(opts)
	t.Cleanup(pool.Close)
	return pool
}

func TestValuesArriveAsTheyWere(t *testing.T) {
	values := map[string]any{
		"int": int64(7), "float": 7.0, "negative": int64(-1), "number": json.Number("12345678901234567890"),
		"null": nil, "list": []any{}, "map": map[string]any{}, "nested": []any{nil, map[string]any{"a": false}},
		"not UTF-8": "\xff",
	}
	got, err := echo.Run(t.Context(), newTestPool(t, Options{}), values, nil)
	if diff := cmp.Diff(values, got); err != nil || diff != "" {
		t.Errorf("error %v, difference:\n%s", err, diff)
	}
}

func TestErrorsKeepTheirReasons(t *testing.T) {
	_, want := behave.Run(t.Context(), nil, "fail", nil)
	_, err := behave.Run(t.Context(), newTestPool(t, Options{}), "fail", nil)
	if err == nil || err.Error() != want.Error() {
		t.Fatalf("got %v, want %v", err, want)
	}
	if !errors.Is(err, errReason) || errors.Is(err, fs.ErrNotExist) {
		t.Errorf("%v has the wrong reasons", err)
	}
	if detail, ok := errors.AsType[*detailError](err); !ok || detail.Field != "spec" {
		t.Errorf("the typed error is %v", detail)
	}
}

func TestARunawayFailsAlone(t *testing.T) {
	for _, test := range []struct {
		how    string
		time   time.Duration
		reason error
		says   string
	}{
		{how: "recurse", reason: render.ErrLimit, says: "64 MiB of stack"},
		{how: "allocate at once", reason: render.ErrLimit, says: "256 MiB of memory"},
		{how: "allocate in steps", reason: render.ErrLimit, says: "256 MiB of memory"},
		{how: "spin", time: 200 * time.Millisecond, reason: render.ErrLimit, says: "within 200ms"},
		{how: "panic", reason: ErrCrashed, says: "panic: oops"},
	} {
		t.Run(test.how, func(t *testing.T) {
			pool := newTestPool(t, Options{Processes: 1, Memory: 256 << 20, Time: test.time})
			_, err := behave.Run(t.Context(), pool, test.how, nil)
			if !errors.Is(err, test.reason) || !strings.Contains(err.Error(), test.says) {
				t.Errorf("got %v, want %v with %q", err, test.reason, test.says)
			}
			pool.opts.Time = 0
			if _, err := behave.Run(t.Context(), pool, "make garbage", nil); err != nil {
				t.Errorf("the next task: %v", err)
			}
		})
	}
}

func TestWorkersAreReused(t *testing.T) {
	pool := newTestPool(t, Options{Processes: 2})
	var (
		group     sync.WaitGroup
		mu        sync.Mutex
		processes = map[int]bool{}
	)
	for range 20 {
		group.Go(func() {
			id, err := behave.Run(t.Context(), pool, "", nil)
			if err != nil {
				t.Error(err)
			}
			mu.Lock()
			defer mu.Unlock()
			processes[id] = true
		})
	}
	group.Wait()
	if len(processes) > 2 || processes[os.Getpid()] {
		t.Errorf("20 tasks ran in the processes %v", processes)
	}
}

func TestProgressReachesTheCaller(t *testing.T) {
	var steps []int
	_, err := behave.Run(t.Context(), newTestPool(t, Options{}), "report", func(done, _ int) {
		steps = append(steps, done)
	})
	if err != nil || !cmp.Equal(steps, []int{1, 2}) {
		t.Errorf("steps %v, error %v", steps, err)
	}
}

func TestCancellingEndsATask(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	_, err := behave.Run(ctx, newTestPool(t, Options{}), "spin", nil)
	if !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

// The worker holds a connection to the test, which closes only when the worker ends.
func TestABusyWorkerDiesWithItsParent(t *testing.T) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	parent := exec.CommandContext(t.Context(), os.Args[0])
	parent.Env = append(os.Environ(), parentVariable+"="+listener.Addr().String())
	if err := parent.Start(); err != nil {
		t.Fatal(err)
	}
	connection, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer connection.Close()
	lines := bufio.NewScanner(connection)
	if !lines.Scan() {
		t.Fatal("the worker did not start")
	}

	if err := parent.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	_ = parent.Wait() // It was killed.
	if err := connection.SetDeadline(time.Now().Add(time.Minute)); err != nil {
		t.Fatal(err)
	}
	if lines.Scan() || errors.Is(lines.Err(), os.ErrDeadlineExceeded) {
		t.Error("the worker outlived its parent")
	}
}

func TestBusyWorkersShareTheCores(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(8))
	pool := newTestPool(t, Options{Processes: 4})
	for tasks, want := range map[int64]int{1: 8, 2: 4, 4: 2, 100: 2} {
		pool.tasks.Store(tasks)
		if got := pool.limits().Cores; got != want {
			t.Errorf("each of %d tasks gets %d cores, want %d", tasks, got, want)
		}
	}
}
