package main

import (
	"errors"
	"fmt"

	"github.com/crdsplit/crdsplit/oci"
	"github.com/crdsplit/crdsplit/packager"
	"github.com/crdsplit/crdsplit/packager/mirror"
	"github.com/crdsplit/crdsplit/packager/sign"
	"github.com/crdsplit/crdsplit/packager/source"
)

const (
	exitDone        = 0
	exitFailed      = 1
	exitUsage       = 2
	exitCheck       = 3
	exitInterrupted = 130
)

// checks are the errors that mean that a check said no.
var checks = []error{
	packager.ErrProof, packager.ErrForeign, packager.ErrDamaged,
	oci.ErrConflict, oci.ErrOccupied, source.ErrDigest, sign.ErrRejected,
	mirror.ErrCollision, mirror.ErrDrift, mirror.ErrLock, mirror.ErrBreaking,
}

// exitError is an error that names its exit code.
type exitError struct {
	error
	code int
}

func (e exitError) Unwrap() error { return e.error }

// usageErrorf returns an error that means wrong usage.
func usageErrorf(format string, args ...any) error {
	return exitError{fmt.Errorf(format, args...), exitUsage}
}

// checkFailed marks err as a check that said no.
func checkFailed(err error) error { return exitError{err, exitCheck} }

// exitCode returns the code with which an error ends the program.
func exitCode(err error) int {
	if marked, ok := errors.AsType[exitError](err); ok {
		return marked.code
	}
	for _, check := range checks {
		if errors.Is(err, check) {
			return exitCheck
		}
	}
	return exitFailed
}
