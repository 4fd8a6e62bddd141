package status

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"sigs.k8s.io/yaml"

	"github.com/crdsplit/crdsplit/cluster"
	"github.com/crdsplit/crdsplit/cluster/gitops"
	"github.com/crdsplit/crdsplit/cluster/internal/pair"
	"github.com/crdsplit/crdsplit/cluster/internal/spec"
	"github.com/crdsplit/crdsplit/cluster/release"
	"github.com/crdsplit/crdsplit/packager"
	"github.com/crdsplit/crdsplit/packager/compat"
)

// Age says how a live CRD compares with a chart's copy. Descriptions and webhooks do not count.
type Age string

// The ages of a CRD.
const (
	Current Age = "current"
	// Ahead means that the live CRD has all that the chart's copy has, and more.
	Ahead  Age = "ahead"
	Behind Age = "behind"
)

// Comparison is a live CRD's age beside the chart of a release.
type Comparison struct {
	Age     Age    `json:"age"`
	Chart   string `json:"chart"`
	Version string `json:"version"`
	// Namespace and Release name the release that runs the chart.
	Namespace string `json:"namespace"`
	Release   string `json:"release"`
}

// chartCopy is a CRD, in JSON, as the chart of a release has it.
type chartCopy struct {
	Comparison
	document []byte
}

// readCharts returns the copies of CRDs in the mirror's charts of releases, by name. It also gives each
// release the CRDs of its subcharts' crds/ folders, of which Helm has no record.
func (r *Report) readCharts(
	ctx context.Context, client *cluster.Client,
	inventory *release.Inventory, releases []*release.Release, opts Options,
) (map[string][]chartCopy, error) {
	if opts.Mirror == "" {
		return nil, nil
	}
	copies := map[string][]chartCopy{}
	var unmirrored []*release.Release
	for i, rel := range releases {
		client.Progress("Fetching charts", i, len(releases))
		name, version, values, err := gitops.ChartOf(rel)
		if current := rel.Current(); current != nil && rel.Tool != release.ArgoCD {
			name, version, values = current.Chart.Name, current.Chart.Version, current.Values
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", rel, err)
		}
		if name == "" || !isMovable(rel) {
			continue
		}

		parent, err := pair.Fetch(ctx, opts.Charts, opts.Mirror, name, version)
		if pair.IsNeedless(rel, err) {
			unmirrored = append(unmirrored, rel)
			continue
		}
		if errors.Is(err, pair.ErrMissing) {
			r.Warnings = append(r.Warnings, fmt.Sprintf("%s: %v", rel, err))
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", rel, err)
		}
		documents, err := documentsOf(ctx, inventory, rel, parent, values)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", rel, err)
		}
		for crd, document := range documents {
			comparison := Comparison{Chart: name, Version: parent.Version, Namespace: rel.Target(), Release: rel.Name}
			copies[crd] = append(copies[crd], chartCopy{comparison, document})
		}
	}
	for _, rel := range unmirrored {
		if len(inventory.Likely(rel)) > 0 {
			r.Warnings = append(r.Warnings, fmt.Sprintf("%s: %v the split of its chart", rel, pair.ErrMissing))
		}
	}
	return copies, nil
}

// documentsOf returns the chart's copy, in JSON, of each CRD that a release or its companion brought.
func documentsOf(
	ctx context.Context, inventory *release.Inventory, rel *release.Release, parent *pair.Parent, values map[string]any,
) (map[string][]byte, error) {
	delivered, err := parent.FolderCRDs(values)
	if err != nil {
		return nil, err
	}
	if current := rel.Current(); current != nil {
		delivered = slices.Concat(current.CRDs, delivered)
	}
	inventory.LearnChart(rel, delivered)
	documents := map[string][]byte{}
	for _, crd := range slices.Backward(delivered) {
		documents[crd.Name] = crd.Document
	}

	// A release with its CRDs off has no copies of its own, so those of the chart's companion stand in.
	if companion := inventory.CompanionOf(rel); companion != nil && companion.Current() != nil {
		if current := companion.Current(); current.Chart.Version == parent.Version {
			for _, crd := range current.CRDs {
				documents[crd.Name] = crd.Document
			}
		}
	}
	others := slices.DeleteFunc(slices.Clone(rel.CRDs), func(name string) bool { return documents[name] != nil })
	if len(others) == 0 {
		return documents, nil
	}
	crds, err := packager.CRDs(ctx, parent.Data, packager.SplitOptions{})
	if err != nil {
		return nil, err
	}
	for name, text := range packager.Documents(crds) {
		if !slices.Contains(others, name) || len(text) == 0 {
			continue
		}
		documents[name], err = yaml.YAMLToJSON(text)
		if err != nil {
			return nil, err
		}
	}
	return documents, nil
}

// compare returns the first comparison by which a CRD is behind, or else the first of all. It returns nil
// if there are no copies.
func compare(live *cluster.CRD, copies []chartCopy) (*Comparison, error) {
	var first *Comparison
	for _, other := range copies {
		var err error
		other.Age, err = ageOf(live, other.document)
		if err != nil {
			return nil, err
		}
		if other.Age == Behind {
			return &other.Comparison, nil
		}
		if first == nil {
			first = &other.Comparison
		}
	}
	return first, nil
}

func ageOf(live *cluster.CRD, document []byte) (Age, error) {
	applied, err := spec.Applied(live, document)
	if err != nil {
		return "", err
	}
	applied.Spec.Conversion = live.Spec.Conversion
	if spec.Same(live, applied) {
		return Current, nil
	}
	toChart, err := compat.Compare(spec.Set(live), spec.Set(applied))
	if err != nil || len(toChart.Changes) == 0 {
		return Current, err
	}
	fromChart, err := compat.Compare(spec.Set(applied), spec.Set(live))
	if err == nil && toChart.Count(compat.Breaking) > 0 && fromChart.Count(compat.Breaking) == 0 {
		return Ahead, nil
	}
	return Behind, err
}
