package oci

import (
	"errors"
	"fmt"

	"github.com/opencontainers/go-digest"

	"github.com/crdsplit/crdsplit/internal/transport"
)

var (
	// ErrNotFound means that the store has no such chart, version or image.
	ErrNotFound = errors.New("not found")
	// ErrDenied means that the server wants a login, or another one.
	ErrDenied = errors.New("access denied")
	// ErrConflict means that a tag already holds something else.
	ErrConflict = errors.New("tag conflict")
	// ErrOccupied comes with [ErrNotChart] where a chart is pushed to such a tag. Force does not help.
	ErrOccupied = errors.New("the tag is taken")
	// ErrDigest means that content is not what its digest names.
	ErrDigest = errors.New("digest mismatch")
	// ErrNotChart means that a tag holds something else, such as an image.
	ErrNotChart = errors.New("not a Helm chart")
	// ErrNoPlatform means that an image is built for none of the platforms that were asked for.
	ErrNoPlatform = errors.New("no such platform")
)

// These reasons match the failures that a setting in [Options] can mend.
var (
	ErrNoLogin           = errors.New("no login")
	ErrUntrusted         = transport.ErrUntrusted
	ErrClientCertificate = transport.ErrClientCertificate
	ErrNoTLS             = transport.ErrNoTLS
	ErrWantsTLS          = errors.New("the registry may speak only TLS")
)

// DeniedError is an [ErrDenied] that says who refused.
type DeniedError struct {
	// Host refused access to Target, for Reason.
	Host, Target, Reason string
	// Advice is the next step.
	Advice string
	// Anonymous is set if there was no login for Host. The error then matches [ErrNoLogin] too.
	Anonymous bool
}

func (e *DeniedError) Error() string {
	return fmt.Sprintf("%s: %v (%s); %s", e.Target, ErrDenied, e.Reason, e.Advice)
}

// Unwrap returns [ErrDenied], and [ErrNoLogin] if that is the cause.
func (e *DeniedError) Unwrap() []error {
	if e.Anonymous {
		return []error{ErrDenied, ErrNoLogin}
	}
	return []error{ErrDenied}
}

// ConflictError is an [ErrConflict] with the two charts that want one tag.
type ConflictError struct {
	Reference        string
	Existing, Wanted *Manifest
}

func (e *ConflictError) Error() string {
	return fmt.Sprintf("%v: %s already holds a different chart", ErrConflict, e.Reference)
}

// Unwrap returns [ErrConflict].
func (e *ConflictError) Unwrap() error { return ErrConflict }

// lostPartError means that a repository lacks a blob or a manifest that another of its manifests lists.
type lostPartError struct {
	from blobSource
	part digest.Digest
}

func (e *lostPartError) Error() string {
	return fmt.Sprintf("%v is damaged: its part %s is missing", e.from, e.part)
}

// explainLoss keeps a missing part from being taken for a missing chart or image.
func explainLoss(err error, from blobSource, part digest.Digest) error {
	if errors.Is(err, ErrNotFound) {
		return &lostPartError{from, part}
	}
	return err
}
