//go:build unix

package proc

import (
	"os/exec"
	"strconv"
	"syscall"
	"time"
)

// watchdogScript ends a process group, politely first, once its input ends.
const watchdogScript = `read _; kill -s TERM -- "-$1" || exit
for _ in 1 2 3 4 5; do sleep 1; kill -s 0 -- "-$1" || exit; done; kill -s KILL -- "-$1"`

// A family is a program and its descendants, in a session of their own.
type family struct {
	leader   int
	watchdog *exec.Cmd
}

func startFamily(cmd *exec.Cmd, watched bool) (family, error) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return family{}, err
	}
	f := family{leader: cmd.Process.Pid}
	if !watched {
		return f, nil
	}
	// The watchdog's input ends when this process dies, even by kill -9.
	watchdog := exec.Command("/bin/sh", "-c", watchdogScript, "longhaul-watchdog", strconv.Itoa(f.leader))
	watchdog.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if _, err := watchdog.StdinPipe(); err == nil && watchdog.Start() == nil {
		f.watchdog = watchdog
	}
	return f, nil
}

func (f family) end(grace time.Duration) {
	if f.signal(syscall.SIGTERM) {
		f.await(0, grace)
		f.await(syscall.SIGKILL, time.Second)
	}
	if f.watchdog != nil {
		_ = f.watchdog.Process.Kill()
		_ = f.watchdog.Wait() // it was killed, and that is all that this can say
	}
}

// await repeats a signal until the family is gone or time is up.
func (f family) await(sig syscall.Signal, limit time.Duration) {
	for deadline := time.Now().Add(limit); f.signal(sig) && time.Now().Before(deadline); {
		time.Sleep(5 * time.Millisecond)
	}
}

// signal reports whether any member was there to receive sig.
func (f family) signal(sig syscall.Signal) bool {
	reached := false
	for _, group := range liveGroups(f.leader) {
		reached = syscall.Kill(-group, sig) == nil || reached
	}
	return reached
}
