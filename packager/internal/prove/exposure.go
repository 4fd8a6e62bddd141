package prove

import (
	"reflect"
	"slices"
	"strings"

	"helm.sh/helm/v3/pkg/chart"

	"github.com/crdsplit/crdsplit/internal/format"
	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/discover"
	"github.com/crdsplit/crdsplit/packager/internal/discover/analysis"
	"github.com/crdsplit/crdsplit/packager/internal/render"
)

// CheckExposure holds upstream's templates to print nothing that the split changed and cannot hide.
// It goes by their text, since a render shows only the branches that its values take.
func (p *Prover) CheckExposure() error {
	// Format 1 made no promise about values that its proof did not try.
	if !p.HasParent() || p.companion.Format == "1" {
		return nil
	}
	for _, printed := range p.inv.Exposure.Prints {
		for _, n := range p.inv.Instances {
			if n.Chart != printed.Chart {
				continue
			}
			if part := p.changeAt(n, printed.Route, p.readsOwnFiles(printed.Ref)); part != "" {
				problem := "it can print " + part + ", which the split has to change"
				return &MismatchError{Object: n.Path + "/" + printed.File, Problem: problem}
			}
		}
	}
	return p.checkImports()
}

// readsOwnFiles tells whether a template keeps its chart's .Files, and is not handed the companion's copy.
func (p *Prover) readsOwnFiles(ref discover.Ref) bool {
	hasMoved := func(t *discover.Template) bool { return t.Ref == ref && t.Stays == "" }
	return ref.Chart != p.inv.Chart || !slices.ContainsFunc(p.inv.Templates, hasMoved)
}

// changeAt names what the split changed at a route in an instance's context, or returns "".
func (p *Prover) changeAt(n *discover.Instance, route []string, withFiles bool) string {
	upstream, split := n.Chart, p.counterparts[n.Chart]
	switch {
	case split == nil:
	case len(route) == 0:
		if len(chartfile.Changes(upstream.Flatten(), split.Flatten())) > 0 {
			return "the whole context of " + n.Name
		}
	case route[0] == "Subcharts":
		return p.changeBelow(n, route[1:])
	case route[0] == "Files" && withFiles:
		if name := p.changedFile(upstream, route[1:]); name != "" {
			return "the file " + n.Location(name)
		}
	case route[0] == "Chart":
		if changesDependencies(upstream.Helm.Metadata.Dependencies, split.Helm.Metadata.Dependencies, route[1:]) {
			return "the dependencies in the .Chart of " + n.Name
		}
	}
	return ""
}

// changeBelow is changeAt for a route in .Subcharts.
func (p *Prover) changeBelow(parent *discover.Instance, route []string) string {
	if len(route) == 0 {
		route = []string{analysis.AnyItem}
	}
	for _, n := range p.inv.Instances {
		if n.Parent != parent || route[0] != analysis.AnyItem && route[0] != n.Name {
			continue
		}
		if part := p.changeAt(n, route[1:], true); part != "" {
			return part
		}
	}
	return ""
}

// changesDependencies tells whether a route in .Chart shows an edit. The parent hides its added
// dependencies, and gives an entry its repository back, but only for a template that reads single fields.
func changesDependencies(upstream, split []*chart.Dependency, route []string) bool {
	if len(route) == 0 {
		return render.JSON(upstream) != render.JSON(split)
	}
	// The route goes through Dependencies and an entry.
	const stepsToEntry = 2
	return slices.ContainsFunc(upstream, func(want *chart.Dependency) bool {
		return !slices.ContainsFunc(split, func(entry *chart.Dependency) bool {
			got := *entry
			if len(route) > stepsToEntry {
				got.Repository = want.Repository
			}
			return reflect.DeepEqual(&got, want)
		})
	})
}

// changedFile returns a file that differs in the parent's .Files: any, or one that the route's pattern matches.
func (p *Prover) changedFile(c *chartfile.Chart, route []string) string {
	for _, change := range chartfile.Changes(dotFiles(c), dotFiles(p.counterparts[c])) {
		if len(route) == 0 || render.Matcher(route[0])(change.Name) && !p.staysReadable(c, change.Name) {
			return change.Name
		}
	}
	return ""
}

// dotFiles returns what a chart's templates find in .Files.
func dotFiles(c *chartfile.Chart) []chartfile.File {
	var files []chartfile.File
	for _, f := range c.Helm.Files {
		files = append(files, chartfile.File{Name: f.Name, Data: f.Data})
	}
	return files
}

// staysReadable tells whether the split has seen to it that templates find a file as they need it.
func (p *Prover) staysReadable(c *chartfile.Chart, name string) bool {
	isOfFolder := strings.HasPrefix(name, "crds/") || strings.HasPrefix(name, format.RelocatedFolder+"/")
	return slices.ContainsFunc(p.inv.DataFiles, func(file discover.DataFile) bool {
		// Templates that read one file of crds/ are led to a copy of the whole folder.
		return file.Chart == c && (file.File == name || isOfFolder && strings.HasPrefix(file.File, "crds/"))
	})
}

// checkImports holds no chart to import the values of a subchart that has gained keys. The parent
// hides those keys only where Helm puts them.
func (p *Prover) checkImports() error {
	for _, host := range p.inv.Instances {
		if !p.gainsSubcharts(host.Chart) {
			continue
		}
		for n := host; n.Parent != nil; n = n.Parent {
			if slices.ContainsFunc(importedPaths(n), func(path string) bool {
				return strings.HasPrefix(host.ID+".", n.ID+"."+path+".")
			}) {
				problem := "it imports all the values of " + host.ID + ", to which the split has to add"
				return &MismatchError{Object: n.Parent.Path + "/Chart.yaml", Problem: problem}
			}
		}
	}
	return nil
}

// importedPaths returns the tables in a subchart's values that its parent imports by their path.
func importedPaths(n *discover.Instance) []string {
	var paths []string
	for _, dependency := range n.Parent.Chart.Helm.Metadata.Dependencies {
		for _, entry := range dependency.ImportValues {
			fields, _ := entry.(map[string]any)
			if path, ok := fields["child"].(string); ok && render.NameOf(dependency) == n.Name {
				paths = append(paths, path)
			}
		}
	}
	return paths
}
