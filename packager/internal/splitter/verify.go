package splitter

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/prove"
	"github.com/crdsplit/crdsplit/packager/internal/render"
	"github.com/crdsplit/crdsplit/packager/internal/worker"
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
	// Quick compares the files and makes the proof that Split makes, and no more.
	Quick bool
	// Companion returns the archive of the separately published companion, or nil. It must equal
	// the copy inside the parent. By default only that copy is checked.
	Companion func(ctx context.Context, name, version string) ([]byte, error) `cbor:"-"`
	// Progress is called after each set of values, from any goroutine.
	Progress func(done, total int) `cbor:"-"`
	// Workers is as in SplitOptions.
	Workers *worker.Pool `cbor:"-"`
}

// Verification says what Verify compared.
type Verification struct {
	Name    string `json:"name"`
	Version string `json:"version"`
	// Companion is empty where the chart was mirrored unchanged, and so is Format.
	Companion string `json:"companion,omitempty"`
	// Format is the version of the chart format, such as "2".
	Format string `json:"format,omitempty"`
	// PublishedCompanion tells whether the separate companion was compared too.
	PublishedCompanion bool `json:"publishedCompanion"`
	ProofSummary
	// Engines lists the major versions of Helm whose own engines rendered the main sets of values.
	// Those stop at a required value, so it is empty for a chart that needs values and was given none.
	Engines []int `json:"engines,omitempty"`
	// Gaps are the promises of later formats that this chart of format 1 was seen not to keep.
	Gaps []prove.Gap `json:"gaps,omitempty"`
}

// verifyInput is what the task of verifying works on.
type verifyInput struct {
	Upstream, Split []byte
	Options         VerifyOptions
}

var verifyTask = worker.Define("verify", verifyArchives)

// Verify holds a split chart to its promises over a wide range of values, in every mode. The split
// chart is a parent, or a companion by itself. A difference is an error that wraps ErrProof.
func Verify(ctx context.Context, upstream, splitChart []byte, opts VerifyOptions) (*Verification, error) {
	published, err := verifyPublished(ctx, splitChart, opts)
	if err != nil {
		return nil, err
	}
	verification, err := verifyTask.Run(ctx, opts.Workers, verifyInput{upstream, splitChart, opts}, opts.Progress)
	if err != nil {
		return nil, err
	}
	verification.PublishedCompanion = published && verification.Companion != ""
	return verification, nil
}

func loadSplit(archive []byte) (*chartfile.Chart, error) {
	chart, err := chartfile.Load(archive)
	if err != nil {
		return nil, fmt.Errorf("the split chart: %w", err)
	}
	return withoutSecondCopies(chart), nil
}

// verifyPublished holds a parent's separate companion to be the copy inside it, and tells whether there is one.
func verifyPublished(ctx context.Context, splitChart []byte, opts VerifyOptions) (bool, error) {
	if opts.Companion == nil {
		return false, nil
	}
	parent, err := loadSplit(splitChart)
	if err != nil {
		return false, err
	}
	inside := chartfile.CompanionOf(parent)
	if inside == nil {
		return false, nil
	}
	archive, err := opts.Companion(ctx, inside.Name(), inside.Helm.Metadata.Version)
	if archive == nil || err != nil {
		return false, err
	}
	published, err := chartfile.Load(archive)
	if err != nil {
		return false, fmt.Errorf("%s: %w", inside.Name(), err)
	}
	if name := firstStrangeFile(inside.Chart, published, rewrittenByHelm); name != "" {
		return false, fmt.Errorf("%w: %s of the published %s is not that of the copy inside the parent; "+
			"publish the pair again", ErrProof, name, inside.Name())
	}
	return true, nil
}

func verifyArchives(ctx context.Context, in verifyInput, progress worker.Progress) (*Verification, error) {
	opts := in.Options
	w, err := begin(in.Upstream, SplitOptions{
		Values: opts.Values, KubeVersion: opts.KubeVersion, APIVersions: opts.APIVersions,
	})
	if err != nil {
		return nil, fmt.Errorf("upstream: %w", err)
	}
	chart, err := loadSplit(in.Split)
	if err != nil {
		return nil, err
	}
	result := &Verification{Name: w.chart.Name(), Version: w.chart.Helm.Metadata.Version}
	companion, parent := chartfile.CompanionOf(chart), chart
	if alone := chartfile.AsCompanion(chart); alone != nil {
		companion, parent = alone, nil
	}
	if companion == nil || w.isSplit() {
		return result, w.verifyMirrored(ctx, chart)
	}
	if got := chart.Helm.Metadata; got.Version != result.Version || parent != nil && got.Name != result.Name {
		return nil, fmt.Errorf("%w: upstream is %s %s, the split chart %s %s; give the same version of both",
			ErrProof, result.Name, result.Version, got.Name, got.Version)
	}
	w.opts.CRDValues = companion.CRDValues
	if err := w.discover(ctx, false); err != nil {
		return nil, err
	}

	p := &proof{Prover: prove.New(w.engine, w.inv, parent, companion)}
	p.AllowGaps = companion.Format == "1"
	if opts.Quick {
		err = w.provePromises(ctx, p)
	} else {
		result.Engines, err = w.proveAtLength(ctx, p, opts.Seed, progress)
	}
	if err == nil {
		err = w.checkFiles(ctx, p, parent, companion)
	}
	if errors.Is(err, ErrProof) && companion.Format == "1" {
		return nil, fmt.Errorf("%w; an earlier crdsplit made this chart, so split upstream's again", err)
	}
	result.Companion = companion.Name()
	result.Format = companion.Format
	result.ProofSummary = p.summary()
	result.Gaps = p.Gaps()
	return result, err
}

// maxCasesAtOnce bounds the memory of a sweep on a machine with many cores.
const maxCasesAtOnce = 8

// proveAtLength returns the versions of Helm whose own engines took part.
func (w *work) proveAtLength(ctx context.Context, p *proof, seed uint64, progress worker.Progress) ([]int, error) {
	main := w.mainCases(p, prove.Thorough)
	wide := prove.WideCases(w.inv, w.opts.Values, seed)
	var mutex sync.Mutex
	done, total := 0, len(wide)+len(main)*len(render.Helms)
	// A worker is ended when it reports nothing for long, and one case can take Helm's own engines that long.
	p.OnRender = func() {
		mutex.Lock()
		defer mutex.Unlock()
		if progress != nil {
			progress(done, total)
		}
	}
	if err := w.proveMainCases(ctx, p, prove.Thorough); err != nil {
		return nil, err
	}

	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(min(runtime.GOMAXPROCS(0), maxCasesAtOnce))
	// run checks a case, and then has note record how that ended, one case at a time.
	run := func(check func() error, note func(error) error) {
		group.Go(func() error {
			err := check()
			mutex.Lock()
			defer mutex.Unlock()
			done++
			if progress != nil {
				progress(done, total)
			}
			return note(err)
		})
	}
	engines := map[int]bool{}
	for _, c := range main {
		for _, helm := range render.Helms {
			run(func() error { return p.CheckNatively(ctx, helm, c) }, func(err error) error {
				if errors.Is(err, prove.ErrNeedsValues) {
					return nil
				}
				engines[int(helm)] = true
				return err
			})
		}
	}
	for _, c := range wide {
		run(func() error { return p.Check(ctx, c) }, p.count)
	}
	err := group.Wait()
	return slices.Sorted(maps.Keys(engines)), err
}

// verifyMirrored holds a chart without a companion to be upstream's, with nothing to split.
func (w *work) verifyMirrored(ctx context.Context, chart *chartfile.Chart) error {
	if changes := chartfile.Changes(w.chart.Flatten(), chart.Flatten()); len(changes) > 0 {
		return fmt.Errorf("%w: the second chart has no companion, and its %s is not upstream's; "+
			"give upstream first, then the parent that crdsplit wrote", ErrProof, changes[0].Name)
	}
	if w.isSplit() {
		return nil
	}
	if err := w.discover(ctx, false); err != nil {
		return err
	}
	if w.whyMirrored() != "" {
		return nil
	}
	return fmt.Errorf("%w: the second chart is upstream's own, with its CRDs; give the parent that crdsplit wrote",
		ErrProof)
}
