//go:build unix

package testpg

import (
	"os"
	"syscall"
)

// PostgreSQL refuses to run as root.
const nobody = 65534

// asServer also puts the command in its own process group, so that interrupting the test does not stop the
// process that cleans up.
func asServer() *syscall.SysProcAttr {
	attr := &syscall.SysProcAttr{Setpgid: true}
	if os.Geteuid() == 0 {
		attr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	return attr
}

func giveToServer(dir string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	return os.Chown(dir, nobody, nobody)
}
