package scaffold

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"

	"go.yaml.in/yaml/v3"
)

type objectMeta struct{ Name, Namespace word }

// anyNamespace is the namespace under which every source is listed a second time.
const anyNamespace word = "*"

type sourceRef struct{ Kind, Name, Namespace word }

// chartSpec names a chart in a source, in a HelmRelease or in a HelmChart.
type chartSpec struct {
	Chart, Version word
	SourceRef      sourceRef `yaml:"sourceRef"`
}

type helmRelease struct {
	Metadata objectMeta
	Spec     struct {
		Chart    struct{ Spec chartSpec }
		ChartRef sourceRef `yaml:"chartRef"`
	}
	Status struct {
		// History has the newest release first.
		History []fluxSnapshot
		// LastAppliedRevision is the chart's version in the beta versions of the API.
		LastAppliedRevision word `yaml:"lastAppliedRevision"`
	}

	origin Origin
}

type fluxSnapshot struct {
	ChartName    word `yaml:"chartName"`
	ChartVersion word `yaml:"chartVersion"`
	Status       word
}

// fluxSource is a HelmRepository, an OCIRepository, a GitRepository or a HelmChart.
type fluxSource struct {
	Kind     word
	Metadata objectMeta
	Spec     struct {
		URL       word
		Ref       struct{ Tag, SemVer, Digest word }
		SecretRef struct{ Name word } `yaml:"secretRef"`
		// ChartSpec is set in a HelmChart.
		ChartSpec chartSpec `yaml:",inline"`
	}

	origin Origin
}

func (s *survey) readHelmRelease(origin Origin, object *yaml.Node) error {
	release := helmRelease{origin: origin}
	if err := decode(object, &release); err != nil {
		return err
	}
	s.helmReleases = append(s.helmReleases, release)
	return nil
}

func (s *survey) readFluxSource(file string, object *yaml.Node) error {
	source := fluxSource{origin: Origin{File: file, Line: object.Line}}
	if err := decode(object, &source); err != nil {
		return err
	}
	for _, namespace := range []word{source.Metadata.Namespace, anyNamespace} {
		ref := sourceRef{source.Kind, source.Metadata.Name, namespace}
		s.fluxSources[ref] = append(s.fluxSources[ref], &source)
	}
	return nil
}

// isPatch is true of a kustomize patch, which changes the complete HelmRelease of the same name.
func (r helmRelease) isPatch() bool {
	chart := r.Spec.Chart.Spec
	return r.Spec.ChartRef.Name == "" && (chart.Chart == "" || chart.SourceRef.Name == "")
}

// deployed returns the chart that the release runs, as far as its status tells.
func (r helmRelease) deployed() fluxSnapshot {
	for _, snapshot := range r.Status.History {
		if snapshot.Status != "failed" {
			return snapshot
		}
	}
	return fluxSnapshot{ChartVersion: r.Status.LastAppliedRevision}
}

func (s *survey) resolveFlux() {
	complete := map[word][]helmRelease{}
	for _, release := range s.helmReleases {
		if !release.isPatch() {
			complete[release.Metadata.Name] = append(complete[release.Metadata.Name], release)
		}
	}
	for _, release := range s.helmReleases {
		var err error
		if release.isPatch() {
			err = s.addPatch(release, complete[release.Metadata.Name])
		} else {
			err = s.addHelmRelease(release)
		}
		if err != nil {
			s.leaveOut(release.origin, err)
		}
	}
}

// addPatch adds the version that a patch gives to its base, if there is one base that it can mean.
func (s *survey) addPatch(patch helmRelease, namesakes []helmRelease) error {
	bases := slices.DeleteFunc(slices.Clone(namesakes), func(base helmRelease) bool {
		return !mayBeSame(base.Metadata.Namespace, patch.Metadata.Namespace)
	})
	changes := patch.Spec.Chart.Spec
	switch {
	case len(bases) > 0 && changes == chartSpec{}:
		return nil
	case len(bases) != 1 || changes != chartSpec{Version: changes.Version}:
		return errors.New("it lacks a chart or a source; if it is a patch, give the output of `kustomize build`")
	}
	patched := bases[0]
	patched.origin = patch.origin
	patched.Spec.Chart.Spec.Version = changes.Version
	return s.addHelmRelease(patched)
}

// mayBeSame compares two namespaces, of which an empty one is yet to be set.
func mayBeSame(a, b word) bool { return a == b || a == "" || b == "" }

func (s *survey) addHelmRelease(release helmRelease) error {
	if release.Spec.ChartRef.Name == "" {
		return s.addChartSpec(release, release.Spec.Chart.Spec, release.Metadata.Namespace)
	}
	sources, err := s.sourcesOf(release.origin.File, release.Spec.ChartRef, release.Metadata.Namespace)
	if err != nil {
		return err
	}
	for _, source := range sources {
		if source.Kind == "HelmChart" {
			err = s.addChartSpec(release, source.Spec.ChartSpec, source.Metadata.Namespace)
		} else {
			err = s.addOCIRepository(release, source)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *survey) addOCIRepository(release helmRelease, source *fluxSource) error {
	selector := source.Spec.Ref
	ref := inRegistry(source.Spec.URL)
	ref.running = release.deployed().ChartVersion
	ref.login = source.Spec.SecretRef.Name != ""
	// In Flux a digest wins over a range, that over a tag, and the default tag is "latest".
	ref.wanted = cmp.Or(selector.Digest, selector.SemVer, selector.Tag, "latest")
	if selector.Digest != "" && exactVersion(selector.Tag) != nil {
		ref.wanted = selector.Tag
	}
	return s.add(release.origin, ref)
}

func (s *survey) addChartSpec(release helmRelease, spec chartSpec, namespace word) error {
	sources, err := s.sourcesOf(release.origin.File, spec.SourceRef, namespace)
	if err != nil {
		return err
	}
	source, deployed := sources[0].Spec, release.deployed()
	ref := reference{chart: spec.Chart, repo: source.URL, wanted: spec.Version, login: source.SecretRef.Name != ""}
	if spec.SourceRef.Kind == "GitRepository" {
		// The chart is a path here. Only the status knows its name, and only a tag can be mirrored.
		if deployed.ChartName == "" || source.Ref.Tag == "" && source.Ref.SemVer == "" {
			return unknownInGit(source.URL, spec.Chart)
		}
		ref = reference{chart: deployed.ChartName, repo: gitRepository(source.URL, spec.Chart)}
	}
	if deployed.ChartName == "" || string(deployed.ChartName) == path.Base(string(ref.chart)) {
		ref.running = deployed.ChartVersion
	}
	return s.add(release.origin, ref)
}

// sourcesOf returns the sources that a reference can mean: at least one, and all with the same URL. There may be
// several, as when a folder describes more than one cluster.
func (s *survey) sourcesOf(file string, ref sourceRef, ownNamespace word) ([]*fluxSource, error) {
	namespace := cmp.Or(ref.Namespace, ownNamespace)
	sources := s.fluxSources[sourceRef{ref.Kind, ref.Name, namespace}]
	if len(sources) == 0 {
		// Files often leave the namespace to kustomize, on either side.
		fallback := word("")
		if namespace == "" {
			fallback = anyNamespace
		}
		sources = s.fluxSources[sourceRef{ref.Kind, ref.Name, fallback}]
	}
	sources = preferFile(sources, file)
	switch {
	case ref.Kind == "Bucket" || ref.Kind == "ExternalArtifact":
		return nil, fmt.Errorf("crdsplit cannot read a chart from Flux's %s", ref.Kind)
	case len(sources) == 0 && templated(ref.Name, namespace):
		return nil, errTemplated
	case len(sources) == 0:
		name := path.Join(string(namespace), string(ref.Name))
		return nil, fmt.Errorf("its %s %q is not among the files; add the file that declares it", ref.Kind, name)
	}
	for _, other := range sources {
		if other.Spec.URL != sources[0].Spec.URL {
			return nil, fmt.Errorf("its %s %q has one URL at %s and another at %s; give the files of one cluster",
				ref.Kind, ref.Name, sources[0].origin, other.origin)
		}
	}
	return sources, nil
}

// preferFile returns the sources that a file declares, or all of them if it declares none.
func preferFile(sources []*fluxSource, file string) []*fluxSource {
	own := slices.DeleteFunc(slices.Clone(sources), func(f *fluxSource) bool { return f.origin.File != file })
	if len(own) == 0 {
		return sources
	}
	return own
}
