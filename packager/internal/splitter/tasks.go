package splitter

import (
	"context"

	"github.com/crdsplit/crdsplit/packager/internal/prove"
	"github.com/crdsplit/crdsplit/packager/internal/worker"
)

// input is what each task of this file works on.
type input struct {
	Archive []byte
	Options SplitOptions
	// Groups are the API groups of a shared chart.
	Groups []string
}

var (
	splitTask   = defineTask("split", splitInBulk)
	sharedTask  = defineTask("shared", sharedChart)
	crdsTask    = defineTask("crds", listCRDs)
	inspectTask = defineTask("inspect", inspectChart)
)

func init() { worker.KeepErrorType[*prove.MismatchError]() }

func defineTask[Out any](name string, run func(context.Context, input) (Out, error)) worker.Task[input, Out] {
	return worker.Define(name, func(ctx context.Context, in input, _ worker.Progress) (Out, error) {
		return run(ctx, in)
	})
}

// Split moves the CRDs of a chart archive into a companion chart, and proves the result.
func Split(ctx context.Context, archive []byte, opts SplitOptions) (*Pair, error) {
	result, err := splitTask.Run(ctx, opts.Workers, input{Archive: archive, Options: opts}, nil)
	return result.Pair, err
}

// bulkyPair is a Pair on its way from a worker.
type bulkyPair struct{ Pair *Pair }

func splitInBulk(ctx context.Context, in input) (bulkyPair, error) {
	pair, err := splitArchive(ctx, in)
	return bulkyPair{pair}, err
}

// Bulk returns the places of the archives and of the CRDs' texts.
func (b bulkyPair) Bulk() []*[]byte {
	places := []*[]byte{&b.Pair.Parent.Data}
	if b.Pair.Companion != nil {
		places = append(places, &b.Pair.Companion.Data)
	}
	for i := range b.Pair.CRDs {
		places = append(places, &b.Pair.CRDs[i].YAML)
	}
	return places
}

// Shared builds and proves a standalone chart of an upstream chart's CRDs in the given API
// groups. It has upstream's version.
func Shared(ctx context.Context, archive []byte, name string, groups []string, opts SplitOptions) (*Archive, error) {
	opts.CRDsName = name
	return sharedTask.Run(ctx, opts.Workers, input{Archive: archive, Options: opts, Groups: groups}, nil)
}

// CRDs returns the CRDs that the companion of a chart installs, each once, by name. The chart
// may be upstream's, a parent or a companion.
func CRDs(ctx context.Context, archive []byte, opts SplitOptions) ([]CRD, error) {
	return crdsTask.Run(ctx, opts.Workers, input{Archive: archive, Options: opts}, nil)
}

// Inspect reports on a chart archive.
func Inspect(ctx context.Context, archive []byte, opts SplitOptions) (*Inspection, error) {
	return inspectTask.Run(ctx, opts.Workers, input{Archive: archive, Options: opts}, nil)
}
