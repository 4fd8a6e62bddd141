package images

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/crdsplit/crdsplit/internal/imagename"
)

// Relocation points a chart at the mirror of its images.
type Relocation struct {
	// Destination is the mirror, as HOST/PATH. It has quay.io/a/b:1 as HOST/PATH/quay.io/a/b:1.
	Destination string `json:"destination"`
	// Values go after the user's own. They were proved by rendering the chart with them: each image that
	// is not in Unmoved is the mirror's, and nothing else has changed but the fields in AlsoChanged.
	Values map[string]any `json:"values"`
	// RepeatsGiven is set if Values hold a list or a long text of the user's values, which had to be
	// repeated whole to change an image in it. They may then hold secrets, and do not belong in a log.
	RepeatsGiven bool `json:"repeatsGiven,omitempty"`
	// Moved lists the images that the chart then takes from the mirror alone, by their upstream names.
	Moved []string `json:"moved"`
	// Guessed lists those of Moved that are only guesses. One that is no image must be excluded.
	Guessed []string `json:"guessed,omitempty"`
	// Unmoved lists the images that the values leave where they are, in one place at least.
	Unmoved []Unmoved `json:"unmoved"`
	// AlsoChanged lists the fields that follow an image's name, such as a checksum of a ConfigMap.
	AlsoChanged []string `json:"alsoChanged,omitempty"`
	// Containerd has a setting for each registry of an unmoved image.
	Containerd []ContainerdMirror `json:"containerd"`
}

// Unmoved is an image that a relocation's values do not move.
type Unmoved struct {
	Reference string `json:"reference"`
	Reason    string `json:"reason"`
}

// ContainerdMirror is a file that makes a node pull one registry's images from the mirror.
type ContainerdMirror struct {
	Registry string `json:"registry"`
	// File is the path on each node, and Content is its text.
	File    string `json:"file"`
	Content string `json:"content"`
}

// report describes the best state.
func (r *relocator) report(destination string, images []Image) *Relocation {
	relocation := &Relocation{
		Destination:  destination,
		Values:       r.best.file,
		RepeatsGiven: repeats(r.best.file, r.given),
		Moved:        []string{},
		Unmoved:      []Unmoved{},
		AlsoChanged:  r.compare(r.best.view).followers,
		Containerd:   []ContainerdMirror{},
	}
	reasons := map[string]string{}
	for _, g := range r.goals(r.best.view) {
		reference := g.name.String()
		reasons[reference] = cmp.Or(reasons[reference], r.reasonFor(g))
	}
	rendered := map[string]bool{}
	for _, m := range r.original.mentions {
		rendered[m.name.String()] = true
		if r.doubted[m.name] {
			reasons[m.name.String()] = fmt.Sprintf("nothing says that %s in %s of %s is an image; "+
				"if it is, write its registry before it in your values", m.Text, m.Field, m.Object)
		}
	}
	for _, m := range r.original.declared() {
		// A program may know such an image by heart, and pull it although no object names it.
		if !rendered[m.name.String()] {
			reasons[m.name.String()] = m.File + " declares it, but with these values no object names it"
		}
	}
	registries := map[string]imagename.Name{}
	for _, image := range images {
		name, err := imagename.Parse(image.Reference)
		if err != nil || isBelow(name, destination) {
			continue
		}
		if reason := reasons[image.Reference]; reason != "" {
			relocation.Unmoved = append(relocation.Unmoved, Unmoved{image.Reference, reason})
			registries[name.Registry] = name
		} else if rendered[image.Reference] {
			relocation.Moved = append(relocation.Moved, image.Reference)
			if image.Confidence == Guess {
				relocation.Guessed = append(relocation.Guessed, image.Reference)
			}
		}
	}
	for _, registry := range slices.Sorted(maps.Keys(registries)) {
		relocation.Containerd = append(relocation.Containerd, containerdMirror(registries[registry], destination))
	}
	return relocation
}

// repeats tells whether a file restates more of the given values than the names of images.
func repeats(file, given map[string]any) bool {
	found := false
	walkValues(file, nil, func(path valuePath, _ any) {
		switch original := path.in(given).(type) {
		case []any:
			found = true
		case string:
			found = found || strings.ContainsAny(original, separators)
		}
	})
	return found
}

func (r *relocator) reasonFor(g goal) string {
	switch {
	case r.obstacles[g.id] != "":
		return r.obstacles[g.id]
	case r.exhausted():
		return fmt.Sprintf("the search for its value was given up after %d renders", maxRenders)
	}
	return fmt.Sprintf("no value was found that sets its registry in %s of %s", g.Field, g.Object)
}

// containerdMirror returns the hosts.toml for an image's registry. With override_path, containerd
// puts a repository's name straight after the host's path, instead of after /v2.
func containerdMirror(name imagename.Name, destination string) ContainerdMirror {
	folder := strings.TrimSuffix(name.Path(), "/"+name.Repository)
	host, path, _ := strings.Cut(destination+"/"+folder, "/")
	return ContainerdMirror{
		Registry: name.Registry,
		File:     "/etc/containerd/certs.d/" + name.Registry + "/hosts.toml",
		Content: fmt.Sprintf("[host.%q]\n", "https://"+host+"/v2/"+path) +
			"  capabilities = [\"pull\", \"resolve\"]\n" +
			"  override_path = true\n",
	}
}

// YAML returns the values as a file for Helm, with the rest of the relocation in comments.
func (r *Relocation) YAML() ([]byte, error) {
	var text strings.Builder
	comment := func(format string, args ...any) {
		// A chart's text must not end the comment, with a line break of any kind.
		line := strings.Map(func(r rune) rune {
			if r < ' ' || r >= 0x7f && r <= 0x9f || r == '\u2028' || r == '\u2029' {
				return ' '
			}
			return r
		}, fmt.Sprintf(format, args...))
		text.WriteString(strings.TrimRight("# "+line, " ") + "\n")
	}
	comment("These values point the chart at the images in %s.", r.Destination)
	comment("Give this file to Helm after your own. A --set of one of its keys would override it.")
	if len(r.AlsoChanged) > 0 {
		comment("")
		comment("These fields follow the images' names, and change with them:")
	}
	for _, field := range r.AlsoChanged {
		comment("  %s", field)
	}
	if len(r.Guessed) > 0 {
		comment("")
		comment("They also move these guesses. Exclude any that is no image, or that the mirror lacks:")
	}
	for _, reference := range r.Guessed {
		comment("  %s", reference)
	}
	if len(r.Unmoved) > 0 {
		comment("")
		comment("They do not move these images:")
	}
	for _, image := range r.Unmoved {
		comment("  %s: %s", image.Reference, image.Reason)
	}
	for _, mirror := range r.Containerd {
		comment("")
		comment("To pull those of %s from the mirror, put this in %s on each node:", mirror.Registry, mirror.File)
		for line := range strings.Lines(mirror.Content) {
			comment("  %s", line)
		}
	}
	values, err := yaml.Marshal(r.Values)
	return append([]byte(text.String()), values...), err
}
