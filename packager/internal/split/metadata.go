package split

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	"helm.sh/helm/v3/pkg/chart"
	"sigs.k8s.io/yaml"

	"github.com/crdsplit/crdsplit/internal/format"
	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/manifest"
	"github.com/crdsplit/crdsplit/packager/internal/render"
)

// inheritedAnnotations are those of upstream's Chart.yaml that are true of its CRDs as well.
// Others, such as its images, its changes and its signing key, are not.
var inheritedAnnotations = []string{
	"artifacthub.io/category",
	"artifacthub.io/license",
	"artifacthub.io/links",
	"artifacthub.io/maintainers",
	"artifacthub.io/prerelease",
	"licenses",
	"org.opencontainers.image.authors",
	"org.opencontainers.image.documentation",
	"org.opencontainers.image.licenses",
	"org.opencontainers.image.source",
	"org.opencontainers.image.url",
	"org.opencontainers.image.vendor",
}

// Artifact Hub shows these on a chart's page.
const (
	cardsAnnotation    = "artifacthub.io/crds"
	examplesAnnotation = "artifacthub.io/crdsExamples"
)

func (s *splitter) companionMetadata() (chart.Metadata, error) {
	upstream := s.inv.Chart.Helm.Metadata
	annotations := map[string]string{format.VersionAnnotation: format.Current, format.ParentAnnotation: upstream.Name}
	addIfAny := func(key, value string) {
		if value != "" {
			annotations[key] = value
		}
	}
	for _, key := range inheritedAnnotations {
		addIfAny(key, upstream.Annotations[key])
	}
	if len(s.inv.CRDValues) > 0 {
		annotations[format.ValuesAnnotation] = render.JSON(s.inv.CRDValues)
	}
	if s.opts.StripDescriptions {
		annotations[format.StripAnnotation] = "true"
	}
	addIfAny(format.GroupsAnnotation, strings.Join(s.opts.Only, " "))
	if !s.isShared() {
		addIfAny(examplesAnnotation, upstream.Annotations[examplesAnnotation])
	}
	cards, err := s.crdCards()
	addIfAny(cardsAnnotation, cards)

	return chart.Metadata{
		Name:        s.name,
		Version:     upstream.Version,
		AppVersion:  upstream.AppVersion,
		KubeVersion: upstream.KubeVersion,
		Description: "The CustomResourceDefinitions of " + upstream.Name,
		Home:        upstream.Home,
		Icon:        upstream.Icon,
		Sources:     upstream.Sources,
		Maintainers: upstream.Maintainers,
		Deprecated:  upstream.Deprecated,
		Annotations: annotations,
	}, err
}

// crdCard is how Artifact Hub describes a CRD.
type crdCard struct {
	Kind        string `json:"kind"`
	Version     string `json:"version"`
	Name        string `json:"name"`
	DisplayName string `json:"displayName"`
	Description string `json:"description"`
}

// crdCards describes the CRDs of the set as YAML, in upstream's words where it has some.
func (s *splitter) crdCards() (string, error) {
	var upstream []crdCard
	// Upstream's list only lends words, so one that does not parse is no fault here.
	_ = yaml.Unmarshal([]byte(s.inv.Chart.Helm.Metadata.Annotations[cardsAnnotation]), &upstream)

	var cards []crdCard
	crds, _ := render.EachOnce(render.CRDs(s.inv.Set.Objects))
	for _, crd := range filter(crds, func(crd render.Object) bool { return s.wants(crd.Group()) }) {
		spec, err := manifest.ReadSpec(crd.Text)
		if err != nil {
			// Whether a spec is valid is for the API server to say.
			continue
		}
		var own crdCard
		if at := slices.IndexFunc(upstream, func(c crdCard) bool { return c.Kind == spec.Kind }); at >= 0 {
			own = upstream[at]
		}
		cards = append(cards, crdCard{
			Kind:        spec.Kind,
			Version:     spec.Storage,
			Name:        crd.Name(),
			DisplayName: cmp.Or(own.DisplayName, spec.Kind),
			Description: cmp.Or(own.Description, "A resource of the API group "+crd.Group()+"."),
		})
	}
	if cards == nil {
		return "", nil
	}
	slices.SortFunc(cards, func(a, b crdCard) int { return strings.Compare(a.Name, b.Name) })
	text, err := yaml.Marshal(cards)
	return string(text), err
}

var licenceName = regexp.MustCompile(`(?i)^((licen[cs]e|copying|notice)([-._][^/]*)?|licen[cs]es/.+)$`)

// licenceFiles returns the licences of the charts whose text the companion holds.
func (s *splitter) licenceFiles() []chartfile.File {
	var files []chartfile.File
	for _, n := range s.inv.Instances {
		if n != s.firstInstance(n.Chart) || n.Parent != nil && !s.holdsCRDs(n.Chart) {
			continue
		}
		for _, f := range n.Chart.Helm.Files {
			if !licenceName.MatchString(f.Name) {
				continue
			}
			name := f.Name
			if n.Parent != nil {
				name = path.Join("subchart-licences", safeName(n.ID), f.Name)
			}
			files = append(files, chartfile.File{Name: name, Data: f.Data})
		}
	}
	return files
}
