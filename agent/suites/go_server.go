// benchfleet adds this file to Go's testing package, so that a test program runs its benchmarks
// on request. served_program.py describes the conversation.

package testing

import (
	"bufio"
	"fmt"
	"os"
	"runtime"
	"strings"
	"syscall"
	"time"
)

var benchfleet struct {
	requests *bufio.Reader
	events   *os.File

	quickly     bool   // The next run need not begin with a collection.
	collectedAt uint64 // The bytes that had been allocated by the last collection.
	cpu         int    // That the next run is to start on, or -1.
	started     time.Time
	startedCPU  time.Duration
	waited      func() time.Duration
	starts      int // Of the timer, in this run.
	parallel    bool
}

// benchfleetMoveTo takes this thread to a CPU, and leaves it free to move on. Only Linux can.
var benchfleetMoveTo = func(cpu int) {}

// benchfleetWatchWaiting returns a function that tells how long this thread has since waited for
// a CPU. Only Linux knows.
var benchfleetWatchWaiting = func() func() time.Duration {
	return func() time.Duration { return 0 }
}

// benchfleetRun replaces the end of B.Run.
func benchfleetRun(b *B) {
	if !benchfleetServes(b) {
		if b.run1() {
			b.run()
		}
		return
	}
	if benchfleetTell("at", b, "") != "enter" {
		return
	}
	runtime.GOMAXPROCS(cpuList[0])
	benchfleet.cpu, benchfleet.parallel = -1, false
	isCase := b.run1()
	benchfleetAwaitPanic(b, b.previousN > 0)
	for ; isCase; isCase = !b.failed && !b.skipped {
		request := benchfleetTell("ran", b, benchfleetResult(b))
		if _, err := fmt.Sscanf(request, "run %d %d", &b.benchTime.n, &benchfleet.cpu); err != nil {
			break
		}
		b.output, benchfleet.quickly = b.output[:0], strings.HasSuffix(request, " quickly")
		returned := false
		go func() { // b.Fatal ends its goroutine.
			defer func() { b.signal <- true }()
			b.runN(b.benchTime.n)
			returned = true
		}()
		<-b.signal
		benchfleetAwaitPanic(b, returned)
	}
	outcome := "ok"
	if b.failed {
		outcome = "failed"
	} else if b.skipped {
		outcome = "skipped"
	}
	log := benchfleetQuote(string(b.output))
	benchfleetTell("left", b, fmt.Sprintf(`,"outcome":"%s","log":%s`, outcome, log))
}

// benchfleetAwaitPanic lets a panic end the program. A run signals its end as the panic passes.
func benchfleetAwaitPanic(b *B, returned bool) {
	if !returned && !b.finished {
		time.Sleep(10 * time.Second)
		b.Error("it called runtime.Goexit")
	}
}

// benchfleetServes connects if that is due. What testing.Benchmark runs is the project's affair.
func benchfleetServes(b *B) bool {
	root := &b.common
	for root.parent != nil {
		root = root.parent
	}
	if root.name != "Main" {
		return false
	}
	if folder := os.Getenv("BENCHFLEET_SERVE"); folder != "" {
		os.Unsetenv("BENCHFLEET_SERVE")
		benchfleet.requests = bufio.NewReader(benchfleetOpen(folder+"/requests", os.O_RDONLY))
		benchfleet.events = benchfleetOpen(folder+"/events", os.O_WRONLY)
	}
	return benchfleet.events != nil
}

// benchfleetOpen keeps a pipe away from Go's poller, which os.OpenFile would give it to.
func benchfleetOpen(path string, mode int) *os.File {
	descriptor, err := syscall.Open(path, mode|syscall.O_CLOEXEC, 0)
	if err != nil {
		panic(err)
	}
	return os.NewFile(uintptr(descriptor), path)
}

// benchfleetTell sends an event, and returns the request that answers it.
func benchfleetTell(event string, b *B, fields string) string {
	name := benchfleetQuote(b.name)
	fmt.Fprintf(benchfleet.events, `{"event":"%s","name":%s%s}`+"\n", event, name, fields)
	request, err := benchfleet.requests.ReadString('\n')
	if err != nil {
		os.Exit(1)
	}
	return strings.TrimSpace(request)
}

// benchfleetBeforeRun replaces the garbage collection with which each run begins. That may take
// far longer than a run, so a quick run does without it while there is next to no garbage.
func benchfleetBeforeRun() {
	if !benchfleet.quickly || memStats.TotalAlloc-benchfleet.collectedAt > 64<<10 {
		runtime.GC()
		benchfleet.collectedAt = memStats.TotalAlloc
	}
	benchfleet.quickly, benchfleet.starts = false, 0
	if benchfleet.events != nil {
		benchfleetMoveTo(benchfleet.cpu)
	}
}

// benchfleetWatchFromHere leaves a set-up out of the wall time, the CPU time and the waiting.
func benchfleetWatchFromHere() {
	if benchfleet.events != nil {
		benchfleet.started, benchfleet.startedCPU = time.Now(), benchfleetCPUTime()
		benchfleet.waited = benchfleetWatchWaiting()
	}
}

// benchfleetBeforeStart finds set-ups between StopTimer and StartTimer, before anything is timed.
func benchfleetBeforeStart(b *B) {
	benchfleet.starts++
	isEarly := 1 < benchfleet.starts && benchfleet.starts < 5 // The first start is Go's own.
	if isEarly && !b.timerOn && b.duration < 10*time.Microsecond {
		benchfleetWatchFromHere()
	}
}

func benchfleetCPUTime() time.Duration {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// benchfleetResult describes the last run. Its figures are strings, since JSON has no NaN.
func benchfleetResult(b *B) string {
	waited := benchfleet.waited()
	cpu, wall := benchfleetCPUTime()-benchfleet.startedCPU, time.Since(benchfleet.started)
	var figures []string
	for unit, value := range b.extra {
		figures = append(figures, fmt.Sprintf(`%s:"%g"`, benchfleetQuote(unit), value))
	}
	return fmt.Sprintf(
		`,"calls":%d,"seconds":%g,"wall":%g,"cpu":%g,"waited":%g,"parallel":%t`+
			`,"bytes":%d,"allocations":%d,"allocated":%d,"reported":{%s}`,
		b.N, b.duration.Seconds(), wall.Seconds(), cpu.Seconds(), waited.Seconds(),
		benchfleet.parallel, b.bytes, b.netAllocs, b.netBytes, strings.Join(figures, ","))
}

// benchfleetQuote returns a JSON string. Importing encoding/json would change the program.
func benchfleetQuote(text string) string {
	var quoted strings.Builder
	for _, letter := range text {
		if letter < ' ' || letter == '"' || letter == '\\' {
			fmt.Fprintf(&quoted, `\u%04x`, letter)
		} else {
			quoted.WriteRune(letter)
		}
	}
	return `"` + quoted.String() + `"`
}
