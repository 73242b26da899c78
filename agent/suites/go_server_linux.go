// The part of go_server.go that only Linux has.

package testing

import (
	"fmt"
	"os"
	"runtime"
	"syscall"
	"time"
	"unsafe"
)

type benchfleetCPUs [128]uint64

func init() {
	benchfleetMoveTo = func(cpu int) {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		var allowed, only benchfleetCPUs
		if cpu >= 0 && allowed.exchange(syscall.SYS_SCHED_GETAFFINITY) {
			only[cpu/64] = 1 << (cpu % 64)
			only.exchange(syscall.SYS_SCHED_SETAFFINITY)
			allowed.exchange(syscall.SYS_SCHED_SETAFFINITY)
		}
	}
	benchfleetWatchWaiting = func() func() time.Duration {
		thread := syscall.Gettid()
		before := benchfleetWaited(thread)
		return func() time.Duration { return benchfleetWaited(thread) - before }
	}
}

func benchfleetWaited(thread int) (waited time.Duration) {
	var ran time.Duration
	text, _ := os.ReadFile(fmt.Sprintf("/proc/self/task/%d/schedstat", thread))
	fmt.Sscan(string(text), &ran, &waited)
	return waited
}

// exchange reads or sets the CPUs of this thread.
func (cpus *benchfleetCPUs) exchange(call uintptr) bool {
	_, _, failure := syscall.RawSyscall(call, 0, unsafe.Sizeof(*cpus), uintptr(unsafe.Pointer(cpus)))
	return failure == 0
}
