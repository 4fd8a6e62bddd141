//go:build !linux

package migrate

import "os/exec"

// endWithParent does nothing, because only Linux ties a process to its parent's life. A Helm that
// outlives crdsplit finishes the step that it was given.
func endWithParent(*exec.Cmd) {}
