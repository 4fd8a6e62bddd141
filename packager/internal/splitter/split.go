// Package splitter takes one chart archive through the stages: it loads the chart, finds its CRDs,
// builds the pair and proves it. It uses no network, disk or clock.
//
// The pair is the parent, which takes upstream's place, and the companion, which holds the CRDs.
// A chart with nothing to split is mirrored: it is published as it is. A mode is one way to install
// a chart or its pair, and a notice is something that the user should know before publishing.
package splitter

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/crdsplit/crdsplit/packager/internal/render"
)

func splitArchive(ctx context.Context, in input) (*Pair, error) {
	w, err := begin(in.Archive, in.Options)
	if err != nil {
		return nil, err
	}
	if w.isSplit() {
		return w.unchangedPair(ctx)
	}
	if err := w.discover(ctx, false); err != nil {
		return nil, err
	}
	pair := &Pair{CRDs: w.set(), Mirrored: w.whyMirrored()}
	if pair.Mirrored != "" {
		pair.Parent = Archive{w.chart.Helm.Metadata, in.Archive}
		pair.Notices = w.mirroredNotices()
		return pair, nil
	}

	pair.Proof, err = w.splitAndProve(ctx, nil)
	if err != nil {
		return nil, err
	}
	pair.Companion, err = pack(w.split.Companion)
	if err != nil {
		return nil, err
	}
	parent, err := pack(w.split.Parent)
	if err != nil {
		return nil, err
	}
	pair.Parent = *parent
	pair.SwitchOff = w.split.SwitchOff
	sizes, err := w.sizesAtRisk(ctx, pair)
	if err != nil {
		return nil, err
	}
	pair.Notices = w.notices(sizes)
	return pair, nil
}

// unchangedPair returns a chart that is already split, and with a parent its companion.
func (w *work) unchangedPair(ctx context.Context) (*Pair, error) {
	if w.asksForAnotherSplit() {
		return nil, fmt.Errorf("%s is already split, with other options; split its upstream with these instead",
			w.chart.Name())
	}
	crds, err := w.companionCRDs(ctx)
	if err != nil {
		return nil, err
	}
	pair := &Pair{
		Parent:   Archive{w.chart.Helm.Metadata, w.chart.Packed},
		Mirrored: alreadySplit,
		CRDs:     crds,
		Notices:  w.repositoryNotices(),
	}
	if companion := w.companion().Chart; companion != w.chart {
		pair.Companion, err = pack(companion)
	}
	return pair, err
}

// asksForAnotherSplit tells whether the options contradict those that the chart was split with.
func (w *work) asksForAnotherSplit() bool {
	was, now := w.companion(), w.opts
	otherName := now.CRDsName != "" && now.CRDsName != was.Name()
	otherValues := len(now.CRDValues) > 0 && render.JSON(now.CRDValues) != render.JSON(was.CRDValues)
	return otherName || otherValues || now.StripDescriptions && !was.StripDescriptions
}

func sharedChart(ctx context.Context, in input) (*Archive, error) {
	if len(in.Groups) == 0 {
		return nil, errors.New("a shared chart needs at least one API group")
	}
	w, err := begin(in.Archive, in.Options)
	if err != nil {
		return nil, err
	}
	if w.isSplit() {
		return nil, fmt.Errorf("%s is already split; take the shared CRDs from its upstream", w.chart.Name())
	}
	if err := w.discover(ctx, false); err != nil {
		return nil, err
	}
	set := w.set()
	for _, group := range in.Groups {
		if !slices.ContainsFunc(set, func(crd CRD) bool { return crd.Group == group }) {
			return nil, fmt.Errorf("%s has no CRD of the API group %q; crdsplit inspect lists its CRDs",
				w.chart.Name(), group)
		}
	}
	if _, err := w.splitAndProve(ctx, slices.Sorted(slices.Values(in.Groups))); err != nil {
		return nil, err
	}
	return pack(w.split.Companion)
}
