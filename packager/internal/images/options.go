package images

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/crdsplit/crdsplit/internal/imagename"
	"github.com/crdsplit/crdsplit/packager/internal/render"
	"github.com/crdsplit/crdsplit/packager/internal/worker"
)

// Options say how a chart is rendered and what is reported. The zero value is ready to use.
type Options struct {
	// Values are the user's values. The images of the chart's defaults are listed as well.
	Values map[string]any
	// KubeVersion is the Kubernetes version that templates see. Default: 1.34.0.
	KubeVersion string
	// APIVersions are added to the API versions that templates see.
	APIVersions []string
	// All adds those images that a search of the chart's switches and values finds.
	All bool
	// Exclude holds patterns of images that are neither listed nor relocated. A * stands for any
	// text, slashes included. A pattern without a tag matches every tag.
	Exclude []string
	// Relocate is where the images are mirrored, as HOST/PATH, with or without oci:// before it.
	// If it is set, the report has a Relocation.
	Relocate string
	// Workers are the processes that render the chart. Default: the caller's own process.
	Workers *worker.Pool `cbor:"-"`
}

// Check finds the options that are wrong for any chart. Find calls it.
func (o Options) Check() error {
	if o.Relocate != "" && !isDestination(o.destination()) {
		return errors.New("the images' mirror must be HOST/PATH, such as registry.example.com/images, " +
			"with a dot or a port in the host, a path in lower case, and no login or tag")
	}
	_, err := render.NewEngine(o.cluster())
	return err
}

func (o Options) cluster() render.Cluster {
	return render.Cluster{KubeVersion: o.KubeVersion, APIVersions: o.APIVersions}
}

func (o Options) destination() string {
	return strings.TrimRight(strings.TrimPrefix(o.Relocate, "oci://"), "/")
}

// isDestination tells whether a runtime would look for an image below this prefix, and not on Docker Hub.
func isDestination(prefix string) bool {
	example := prefix + "/quay.io/example:1"
	_, err := imagename.Parse(example)
	return err == nil && shapeOf(example).host != ""
}

// patterns match the names of images.
type patterns []*regexp.Regexp

func newPatterns(texts []string) patterns {
	var all patterns
	for _, text := range texts {
		expression := strings.ReplaceAll(regexp.QuoteMeta(strings.ToValidUTF8(text, "?")), `\*`, ".*")
		all = append(all, regexp.MustCompile("^"+expression+"$"))
	}
	return all
}

// match tries the ways in which people write a name: in full or in Docker Hub's short form, and
// with or without its tag and its digest.
func (p patterns) match(name imagename.Name) bool {
	if len(p) == 0 {
		return false
	}
	full := name.Registry + "/" + name.Repository
	short := strings.TrimPrefix(full, imagename.DockerHub+"/")
	for _, repository := range []string{full, short, strings.TrimPrefix(short, "library/")} {
		for _, suffix := range []string{"", ":" + name.Tag, "@" + name.Digest, name.Suffix()} {
			matches := func(pattern *regexp.Regexp) bool { return pattern.MatchString(repository + suffix) }
			if slices.ContainsFunc(p, matches) {
				return true
			}
		}
	}
	return false
}

// Excludes tells whether one of the patterns of Exclude matches an image's name.
func (o Options) Excludes(reference string) bool {
	name, err := imagename.Parse(reference)
	return err == nil && newPatterns(o.Exclude).match(name)
}
