// Package mirror publishes and keeps up a mirror of split charts, as a crdsplit.yaml file describes it.
//
// [Sync] needs no state but the destination and the lock file, so a run may be killed at any
// moment, and the next may be on another machine. Each entry of the file gives jobs, one for each
// upstream version. A job has outputs: the chart itself, and the shared charts that are made from
// it. The jobs of one chart, oldest first, are a series. A job goes through four steps:
//
//  1. Survey: see what the mirror has, and whether it can be trusted. Most jobs end here.
//  2. Build: download, split and prove.
//  3. Gate: compare the CRDs with the neighbours, the next lower and next higher version in the mirror.
//  4. Deliver: copy the images, push or repair the charts, and sign them.
package mirror

import "errors"

// Each of these means that a check said no.
var (
	// ErrCollision means that two charts would be published under one name.
	ErrCollision = errors.New("name collision")
	// ErrDrift means that upstream changed a version or an image that was mirrored.
	ErrDrift = errors.New("upstream drift")
	// ErrLock means that a locked run cannot publish exactly what the lock file says.
	ErrLock = errors.New("lock mismatch")
	// ErrBreaking means that a version was held back for its breaking CRD changes.
	ErrBreaking = errors.New("breaking CRD changes")
)

// ErrNoEntry means that [Options.Only] names a chart that the config does not have.
var ErrNoEntry = errors.New("no such entry")
