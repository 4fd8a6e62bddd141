package split

import (
	"bytes"
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/crdsplit/crdsplit/packager/internal/discover"
	"github.com/crdsplit/crdsplit/packager/internal/manifest"
	"github.com/crdsplit/crdsplit/packager/internal/render"
)

// findSkipping finds the templates that print a CRD only while the cluster lacks it. An upgrade
// to the parent would drop such a CRD from the manifest before it has the keep policy.
func (s *splitter) findSkipping(ctx context.Context) error {
	s.skipping = map[discover.Ref]bool{}
	for _, t := range s.inv.Templates {
		if t.AsksIfPresent || slices.ContainsFunc(t.APIChecks, s.isOwnAPI) {
			s.skipping[t.Ref] = true
		}
	}

	// The text does not show every such template, so the set is also rendered as an upgrade.
	crds := filter(render.CRDs(s.inv.Set.Objects), func(crd render.Object) bool {
		return !crd.InFolder() && crd.Hook() == ""
	})
	if len(crds) == 0 || !slices.ContainsFunc(s.inv.Helpers, looksAtTheCluster) {
		return nil
	}
	engine, err := engineWith(crds)
	if err != nil {
		return err
	}
	release := render.Probe
	release.Upgrade = true
	upgraded, err := s.renderCRDs(ctx, engine, render.Request{Release: release, Lookup: clusterWith(crds)})
	if err != nil {
		return err
	}
	for _, crd := range crds {
		if upgraded[originOf(crd)] == nil {
			s.skipping[discover.Ref{Chart: crd.From.Chart, File: crd.From.File}] = true
		}
	}
	return nil
}

// isOwnAPI tells whether an API version, as templates ask the cluster for it, is of the chart's own CRDs.
func (s *splitter) isOwnAPI(api string) bool {
	group, _, _ := strings.Cut(api, "/")
	return slices.Contains(s.groups(), group)
}

// looksAtTheCluster tells whether a template file names anything that differs in an upgrade.
func looksAtTheCluster(ref discover.Ref) bool {
	return slices.ContainsFunc([]string{"lookup", "APIVersions", "IsInstall", "IsUpgrade", "Revision"},
		func(word string) bool { return bytes.Contains(ref.Source(), []byte(word)) })
}

// engineWith returns an engine whose cluster serves these CRDs.
func engineWith(crds []render.Object) (*render.Engine, error) {
	var cluster render.Cluster
	for _, crd := range crds {
		// A CRD whose spec cannot be read is never served.
		spec, _ := manifest.ReadSpec(crd.Text)
		for _, version := range spec.Versions {
			api := crd.Group() + "/" + version
			cluster.APIVersions = append(cluster.APIVersions, api, api+"/"+spec.Kind)
		}
	}
	return render.NewEngine(cluster)
}

// clusterWith returns the lookup of a cluster that has these CRDs, and any other that is asked for by name.
func clusterWith(crds []render.Object) func(kind, name string) map[string]any {
	return func(kind, name string) map[string]any {
		if kind != manifest.CRDKind {
			return map[string]any{}
		}
		var items []any
		for _, crd := range crds {
			if name == "" || name == crd.Name() {
				live, _ := crd.Decode() // It was parsed before.
				items = append(items, live)
			}
		}
		switch {
		case name == "":
			return map[string]any{"items": items}
		case len(items) > 0:
			return items[0].(map[string]any)
		}
		return map[string]any{"metadata": map[string]any{"name": name}}
	}
}

var crdLookup = regexp.MustCompile(`\blookup\s+"apiextensions\.k8s\.io/\w+"\s+"CustomResourceDefinition"`)

// findNoCRDs makes each lookup of a CRD in a template return an empty dict, as under helm template.
func findNoCRDs(source string) string {
	return editActions(source, func(_ action, text string) string {
		return crdLookup.ReplaceAllString(text, "omit dict")
	})
}

// maySkip tells whether a template could leave a CRD out of an upgrade. It errs on the side of yes,
// since no render can try every cluster, and the parent then only keeps a CRD that it already has.
func (s *splitter) maySkip(t *discover.Template) bool { return s.skipping[t.Ref] || t.SeesCluster }

// skippingNames returns the names of the CRDs that an upgrade could leave out.
func (s *splitter) skippingNames() []string {
	var names []string
	for _, known := range s.inv.Known {
		from := discover.Ref{Chart: known.Instance.Chart, File: known.File}
		if slices.ContainsFunc(s.inv.Templates, func(t *discover.Template) bool { return t.Ref == from && s.maySkip(t) }) {
			names = append(names, known.Name)
		}
	}
	return slices.Compact(names)
}
