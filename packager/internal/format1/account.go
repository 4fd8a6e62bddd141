// Package format1 accounts for a chart of format 1, which this release can no longer build.
//
// A proof renders with some values and not with all, so it cannot see what lies dormant. To account
// for a chart is to trace each part of it that can render to upstream, or to a text that the first
// release always wrote. Those charts are published, so nothing that this package knows ever changes.
package format1

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"helm.sh/helm/v3/pkg/chart"

	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/discover"
	"github.com/crdsplit/crdsplit/packager/internal/prove"
	"github.com/crdsplit/crdsplit/packager/internal/render"
)

// These are the names that format 1 gave to what it generated.
const (
	// sourceChart held the text of the CRDs, and each chart that starts with filesChart a copy of some .Files.
	sourceChart = "crd-source"
	filesChart  = "crd-files-"
	// relocated held the files of crds/ that templates read.
	relocated = "crds-upstream/"
)

var errStrange = errors.New("it is neither upstream's nor what crdsplit wrote")

// Split is a chart of format 1 beside its upstream.
type Split struct {
	Engine   *render.Engine
	Upstream *discover.Inventory
	// Parent is nil for a companion by itself.
	Parent    *chartfile.Chart
	Companion *chartfile.Companion
	// Counterpart returns the chart of the parent that has the place of one of upstream's, or nil.
	Counterpart func(*chartfile.Chart) *chartfile.Chart
}

// audit is the state of Account.
type audit struct {
	Split
	// prefix starts the names of the generated named templates.
	prefix string
	// upstreamTrees has each named template that upstream's text can give.
	upstreamTrees map[namedTree]bool
}

// Account returns a [*prove.MismatchError] for the first file that it cannot account for.
func Account(split Split) error {
	a := &audit{Split: split, prefix: split.Companion.Name() + "@" + split.Companion.Helm.Metadata.Version + "/"}
	a.readUpstreamTemplates()
	if a.Parent == nil {
		return a.generatedChart(a.Companion.Chart, a.Companion.Name())
	}
	return a.upstreamChart(a.Upstream.Chart, a.Parent.Name())
}

func mismatch(path string, problem error) error {
	return &prove.MismatchError{Object: path, Problem: problem.Error()}
}

// upstreamChart accounts for the counterpart of one of upstream's charts, and for all below it.
func (a *audit) upstreamChart(upstream *chartfile.Chart, folder string) error {
	counterpart := a.Counterpart(upstream)
	if counterpart == nil {
		return mismatch(folder, errors.New("the subchart is missing"))
	}
	if !a.keepsMetadata(*upstream.Helm.Metadata, *counterpart.Helm.Metadata) {
		return mismatch(folder+"/Chart.yaml", errors.New("more has changed than the added dependencies"))
	}
	for _, change := range chartfile.Changes(upstream.Files, counterpart.Files) {
		ref := discover.Ref{Chart: upstream, File: change.Name}
		var err error
		if !change.Removed {
			err = a.writtenFile(ref, change.Data, !change.Added)
		} else if !a.mayBeGone(ref) {
			err = errors.New("it is missing, and has no CRD")
		}
		if err != nil {
			return mismatch(folder+"/"+change.Name, err)
		}
	}

	added := slices.Clone(counterpart.Subcharts)
	for _, sub := range upstream.Subcharts {
		if err := a.upstreamChart(sub, folder+"/charts/"+sub.Name()); err != nil {
			return err
		}
		added = slices.DeleteFunc(added, func(c *chartfile.Chart) bool { return c == a.Counterpart(sub) })
	}
	return a.generatedCharts(added, folder)
}

// keepsMetadata tells whether a chart has at most gained dependencies, and lost the repositories of upstream's.
func (a *audit) keepsMetadata(upstream, split chart.Metadata) bool {
	kept := len(upstream.Dependencies)
	if len(split.Dependencies) < kept {
		return false
	}
	for _, added := range split.Dependencies[kept:] {
		if a.isStrangeDependency(added) || a.isUpstreamSubchart(added.Name) {
			return false
		}
	}
	upstream.Dependencies = slices.Clone(upstream.Dependencies)
	split.Dependencies = split.Dependencies[:kept]
	for i, dependency := range split.Dependencies {
		if dependency.Repository == "" {
			vendored := *upstream.Dependencies[i]
			vendored.Repository = ""
			upstream.Dependencies[i] = &vendored
		}
	}
	return render.JSON(upstream) == render.JSON(split)
}

// isStrangeDependency tells whether an added dependency does more than turn a generated chart on and off.
func (a *audit) isStrangeDependency(dependency *chart.Dependency) bool {
	isFetched := dependency.Repository != "" && dependency.Name != a.Companion.Name()
	return isFetched || dependency.Alias != "" || len(dependency.ImportValues) > 0
}

// isUpstreamSubchart tells whether the top chart of upstream has a subchart of this name or alias.
func (a *audit) isUpstreamSubchart(name string) bool {
	return slices.ContainsFunc(a.Upstream.Instances, func(n *discover.Instance) bool {
		return n.Parent != nil && n.Parent.Parent == nil && (n.Name == name || n.Chart.Name() == name)
	})
}

// descriptors are the top chart's files that keepsMetadata covers, or that Helm does not render.
var descriptors = []string{"Chart.yaml", "Chart.lock", "requirements.yaml", "requirements.lock", "values.schema.json"}

// writtenFile accounts for a file of upstream's chart that was edited or added.
func (a *audit) writtenFile(ref discover.Ref, data []byte, isEdited bool) error {
	isTop := ref.Chart == a.Upstream.Chart
	isTemplate := strings.HasPrefix(ref.File, "templates/")
	switch {
	case isTop && slices.Contains(descriptors, ref.File):
		return nil
	case isTop && ref.File == "values.yaml":
		return a.parentValues()
	case isTemplate && isEdited:
		return a.editedTemplate(ref, string(data))
	case isTemplate && isTop:
		return a.addedTemplate(string(data))
	case render.IsCRDFile(ref.File) && isEdited:
		return leftInFolder(ref, data)
	}
	ref.File = beforeRelocation(ref.File)
	placeholder := fmt.Sprintf("# This file's CRDs are in the %s subchart. A template here lists its name.\n",
		a.Companion.Name())
	if isCopy(ref, data) || string(data) == placeholder && a.mayBeGone(ref) && ref.Data() != nil {
		return nil
	}
	return errStrange
}

func beforeRelocation(name string) string {
	if rest, moved := strings.CutPrefix(name, relocated); moved {
		return "crds/" + rest
	}
	return name
}

// isCopy tells whether data is what upstream's templates find in .Files.
func isCopy(ref discover.Ref, data []byte) bool {
	return slices.ContainsFunc(ref.Chart.Helm.Files, func(f *chart.File) bool {
		return f.Name == ref.File && bytes.Equal(f.Data, data)
	})
}

// mayBeGone tells whether a file of upstream holds CRDs that may have moved, or signs a subchart's archive.
func (a *audit) mayBeGone(ref discover.Ref) bool {
	signsArchive := strings.HasPrefix(ref.File, "charts/") && strings.HasSuffix(ref.File, ".prov")
	return signsArchive || render.IsCRDFile(ref.File) ||
		slices.ContainsFunc(a.Upstream.DataFiles, func(f discover.DataFile) bool { return f.Ref == ref })
}

func (a *audit) generatedCharts(charts []*chartfile.Chart, folder string) error {
	for _, c := range charts {
		if err := a.generatedChart(c, folder+"/charts/"+c.Name()); err != nil {
			return err
		}
	}
	return nil
}

// generatedChart accounts for a chart that upstream does not have, and for all below it.
func (a *audit) generatedChart(c *chartfile.Chart, folder string) error {
	if slices.ContainsFunc(c.Helm.Metadata.Dependencies, a.isStrangeDependency) {
		return mismatch(folder+"/Chart.yaml", errStrange)
	}
	for _, f := range c.Files {
		if err := a.generatedFile(c, f); err != nil {
			return mismatch(folder+"/"+f.Name, err)
		}
	}
	return a.generatedCharts(c.Subcharts, folder)
}

func (a *audit) generatedFile(c *chartfile.Chart, f chartfile.File) error {
	isSource := c.Name() == sourceChart
	switch {
	case f.Name == "Chart.yaml":
		return nil
	case c == a.Companion.Chart:
		return a.companionFile(f)
	case render.IsCRDFile(f.Name), isSource && strings.HasPrefix(f.Name, "static/"):
		return a.crdFile(f.Data)
	case isSource && f.Name == "upstream.json":
		return a.imitation(f.Data)
	case isSource && (f.Name == "helpers.tpl" || strings.HasPrefix(f.Name, "templates/_")):
		return a.onlyDefines(string(f.Data))
	}
	copiesIt := func(n *discover.Instance) bool {
		return isCopy(discover.Ref{Chart: n.Chart, File: beforeRelocation(f.Name)}, f.Data)
	}
	// Helm would read a subchart's requirements, and the first release copied none.
	isRead := strings.HasPrefix(f.Name, "requirements.")
	if strings.HasPrefix(c.Name(), filesChart) && !isRead && slices.ContainsFunc(a.Upstream.Instances, copiesIt) {
		return nil
	}
	return errStrange
}

func (a *audit) companionFile(f chartfile.File) error {
	switch f.Name {
	case "README.md", "values.schema.json":
		return nil
	case "values.yaml":
		return a.companionValues()
	case "templates/_crdsplit.tpl", "templates/crds.yaml":
		return a.addedTemplate(string(f.Data))
	}
	return errStrange
}
