package migrate

import (
	"os/exec"
	"syscall"
)

// endWithParent has a program killed when crdsplit is, so that it never works beside the next run.
func endWithParent(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
