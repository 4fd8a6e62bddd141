package splitter

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/format"
	"github.com/crdsplit/crdsplit/packager/internal/prove"
)

// VerifyOptions adjust Verify. The zero value is ready to use.
type VerifyOptions struct {
	// Values are the user's values. They are a case of their own, and the base of the others.
	Values Values
	// Seed picks the mixes of flipped booleans.
	Seed uint64
	// KubeVersion and APIVersions are as in SplitOptions.
	KubeVersion string
	APIVersions []string
	// Companion returns the archive of the separately published companion, or
	// nil. It must equal the copy inside the parent. Default: only that copy is checked.
	Companion func(ctx context.Context, name, version string) ([]byte, error)
	// Progress is called after each set of values, from any goroutine.
	Progress func(done, total int)
}

// Verification says what Verify compared.
type Verification struct {
	Name    string `json:"name"`
	Version string `json:"version"`
	// Companion is empty where the chart was mirrored unchanged.
	Companion string `json:"companion,omitempty"`
	// PublishedCompanion tells whether the separate companion was compared too.
	PublishedCompanion bool `json:"publishedCompanion"`
	ProofSummary
	// Skipped counts the sets of values with which upstream itself does not render.
	Skipped int `json:"skipped"`
}

// Verify holds a split chart to its promises over a wide range of values, in
// every mode. The split chart is a parent, or a companion by itself. A
// difference is an error that wraps ErrProof.
func Verify(ctx context.Context, upstream, splitChart []byte, opts VerifyOptions) (*Verification, error) {
	w, err := begin(upstream, SplitOptions{Values: opts.Values, KubeVersion: opts.KubeVersion, APIVersions: opts.APIVersions})
	if err != nil {
		return nil, fmt.Errorf("upstream: %w", err)
	}
	chart, err := chartfile.Load(splitChart)
	if err != nil {
		return nil, fmt.Errorf("the split chart: %w", err)
	}
	result := &Verification{Name: w.chart.Name(), Version: w.chart.Helm.Metadata.Version}
	companion, parent := format.CompanionOf(chart), chart
	if alone := format.AsCompanion(chart); alone != nil {
		companion, parent = alone, nil
	}
	if companion == nil || w.isSplit() {
		return result, w.verifyMirrored(ctx, chart)
	}
	if got := chart.Helm.Metadata; got.Version != result.Version || parent != nil && got.Name != result.Name {
		return nil, fmt.Errorf("%w: upstream is %s %s, the split chart %s %s; give the same version of both", ErrProof, result.Name, result.Version, got.Name, got.Version)
	}
	result.Companion = companion.Name()
	if opts.Companion != nil && parent != nil {
		if result.PublishedCompanion, err = verifyPublished(ctx, companion.Chart, opts.Companion); err != nil {
			return nil, err
		}
	}
	w.opts.CRDValues = companion.CRDValues
	if err := w.discover(ctx, false); err != nil {
		return nil, err
	}
	prover := prove.New(w.engine, w.chart, parent, companion)
	if result.ValueSets, err = w.prove(ctx, prover, prove.All); err != nil {
		return nil, err
	}
	cases := prove.WideCases(w.inv, opts.Values, opts.Seed)
	result.Skipped, err = proveAll(ctx, prover, cases, opts.Progress)
	result.ValueSets, result.Renders = result.ValueSets+len(cases)-result.Skipped, prover.Renders()
	return result, err
}

func proveAll(ctx context.Context, prover *prove.Prover, cases []prove.Case, progress func(done, total int)) (int, error) {
	var done, skipped atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(min(runtime.GOMAXPROCS(0), 8))
	for _, c := range cases {
		group.Go(func() error {
			err := prover.Check(ctx, c)
			if errors.Is(err, prove.ErrNeedsValues) {
				err = nil
				skipped.Add(1)
			}
			if progress != nil {
				progress(int(done.Add(1)), len(cases))
			}
			return err
		})
	}
	err := group.Wait()
	return int(skipped.Load()), err
}

// verifyMirrored holds a chart without a companion to be upstream's, with nothing to split.
func (w *work) verifyMirrored(ctx context.Context, chart *chartfile.Chart) error {
	if name := firstDifferentFile(w.chart, chart); name != "" {
		return fmt.Errorf("%w: the second chart has no companion, and its %s is not upstream's; give upstream first, then the parent that crdsplit wrote", ErrProof, name)
	}
	if w.isSplit() {
		return nil
	}
	if err := w.discover(ctx, false); err != nil || w.whyMirrored() != "" {
		return err
	}
	return fmt.Errorf("%w: the second chart is upstream's own, with its CRDs; give the parent that crdsplit wrote", ErrProof)
}

func verifyPublished(ctx context.Context, vendored *chartfile.Chart, fetch func(context.Context, string, string) ([]byte, error)) (bool, error) {
	archive, err := fetch(ctx, vendored.Name(), vendored.Helm.Metadata.Version)
	if archive == nil || err != nil {
		return false, err
	}
	published, err := chartfile.Load(archive)
	if err != nil {
		return false, fmt.Errorf("%s: %w", vendored.Name(), err)
	}
	if name := firstDifferentFile(vendored, published); name != "" {
		return false, fmt.Errorf("%w: %s of the published %s is not that of the copy inside the parent; publish the pair again", ErrProof, name, vendored.Name())
	}
	return true, nil
}

func firstDifferentFile(a, b *chartfile.Chart) string {
	filesA, filesB := a.Flatten(), b.Flatten()
	unmatched := map[string][]byte{}
	for _, f := range filesB {
		unmatched[f.Name] = f.Data
	}
	for _, f := range filesA {
		if data, ok := unmatched[f.Name]; !ok || !bytes.Equal(data, f.Data) {
			return f.Name
		}
		delete(unmatched, f.Name)
	}
	for _, f := range filesB {
		if _, ok := unmatched[f.Name]; ok {
			return f.Name
		}
	}
	return ""
}
