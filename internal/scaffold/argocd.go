package scaffold

import (
	"errors"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/crdsplit/crdsplit/oci"
)

// application is an Application or an ApplicationSet.
type application struct {
	Spec struct {
		Own argoSources `yaml:",inline"`
		// Template is set in an ApplicationSet.
		Template struct{ Spec argoSources }
	}
	Status struct {
		// History has the newest deployment last.
		History    []argoDeployment
		Sync       argoDeployment
		SourceType word `yaml:"sourceType"`
	}
}

// argoSources has one source or several.
type argoSources struct {
	Source  *argoSource
	Sources []argoSource
}

func (a argoSources) all() []argoSource {
	if len(a.Sources) == 0 && a.Source != nil {
		return []argoSource{*a.Source}
	}
	return a.Sources
}

type argoSource struct {
	RepoURL        word `yaml:"repoURL"`
	TargetRevision word `yaml:"targetRevision"`
	Chart, Path    word
	// Ref names a source that lends files to the others.
	Ref word
	// Any of these says that the source is no chart.
	Kustomize, Directory, Plugin *struct{}
}

// argoDeployment has the revision of each source, in the order of the sources.
type argoDeployment struct {
	Of        argoSources `yaml:",inline"`
	Revision  word
	Revisions []word
}

// revision returns the revision of the source at a position, unless that was another chart then.
func (d argoDeployment) revision(position int, source argoSource) word {
	revisions, sources := d.Revisions, d.Of.all()
	if len(revisions) == 0 {
		revisions = []word{d.Revision}
	}
	if position >= len(revisions) || position < len(sources) && sources[position].Chart != source.Chart {
		return ""
	}
	return revisions[position]
}

func (s *survey) readApplication(origin Origin, object *yaml.Node) error {
	var app application
	if err := decode(object, &app); err != nil {
		return err
	}
	sources := slices.Concat(app.Spec.Own.all(), app.Spec.Template.Spec.all())
	if len(sources) == 0 {
		return errors.New("it names no source; if it is a patch, give the output of `kustomize build`")
	}
	if app.Status.SourceType != "" && app.Status.SourceType != "Helm" {
		return nil
	}
	deployed := app.Status.Sync
	if history := app.Status.History; len(history) > 0 {
		deployed = history[len(history)-1]
	}
	for i, source := range sources {
		if err := s.addArgoSource(origin, source, deployed.revision(i, source)); err != nil {
			s.leaveOut(origin, err)
		}
	}
	return nil
}

func (s *survey) addArgoSource(origin Origin, source argoSource, running word) error {
	// With the scheme, the URL ends in the chart's name. Without it, it is that of the repository.
	inURL := inRegistry(source.RepoURL)
	isRegistry := strings.HasPrefix(string(source.RepoURL), oci.Scheme)
	otherTool := source.Kustomize != nil || source.Directory != nil || source.Plugin != nil
	var ref reference
	switch {
	case source.Chart == "" && (otherTool || source.Ref != "" && source.Path == ""):
		return nil
	case isRegistry && (source.Chart == "" || source.Chart == inURL.chart):
		ref = inURL
	case source.Chart != "":
		ref = reference{chart: source.Chart, repo: asRegistry(source.RepoURL)}
	default:
		return unknownInGit(source.RepoURL, source.Path)
	}
	ref.wanted, ref.running = source.TargetRevision, running
	return s.add(origin, ref)
}
