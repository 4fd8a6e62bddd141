package testchart

import (
	"fmt"
	"math/rand/v2"
	"strings"

	"helm.sh/helm/v3/pkg/strvals"
	"sigs.k8s.io/yaml"
)

// Random returns a chart that mixes the ways of carrying CRDs, and the paths of the booleans in
// its values. It has subcharts up to three deep, under each kind of condition, and some of its
// CRDs come twice. The same seed gives the same chart.
func Random(seed uint64) (Files, []string) {
	g := &generator{Rand: rand.New(rand.NewPCG(seed, 0)), files: Files{}} //nolint:gosec // It is meant to repeat.
	g.top = &randomChart{generator: g, name: "app", values: map[string]any{}}
	g.top.fill()
	return g.files, g.booleans
}

type generator struct {
	*rand.Rand
	top      *randomChart
	files    Files
	booleans []string
	crds     int
}

// randomChart is the top chart or a subchart.
type randomChart struct {
	*generator
	name string
	// dir is the prefix of its files, and path that of its values.
	dir, path string
	depth     int
	values    map[string]any
}

func (c *randomChart) fill() {
	c.files[c.dir+"templates/_helpers.tpl"] = `{{- define "` + c.name + `.label" }}` +
		`{{ .Release.Name }}-{{ .Chart.Name }}{{ end }}`
	c.files[c.dir+"templates/config.yaml"] = object("ConfigMap", c.name+"-{{ .Chart.Name }}")
	for i := range c.IntN(3) + max(1-c.depth, 0) {
		c.addShape(fmt.Sprint(i), c.IntN(shapes))
	}
	if c.depth > 0 && c.IntN(2) == 0 {
		c.addShape("own", c.IntN(folderShapes))
	}

	var dependencies []string
	if c.depth < 3 {
		dependencies = []string{"dependencies:"}
		for i := range c.IntN(3) {
			dependencies = append(dependencies, c.addSubchart(fmt.Sprintf("%ssub%d", c.name, i)))
		}
	}
	c.files[c.dir+"Chart.yaml"] = Metadata(c.name, dependencies...)
	// The values are booleans, which always encode.
	text, _ := yaml.Marshal(c.values)
	c.files[c.dir+"values.yaml"] = string(text)
}

// addBoolean gives the chart a value that is mostly true, and returns its path there.
func (c *randomChart) addBoolean(path string) string {
	// The paths are made here, and are valid.
	_ = strvals.ParseInto(fmt.Sprintf("%s=%t", path, c.IntN(4) > 0), c.values)
	c.booleans = append(c.booleans, c.path+path)
	return path
}

// addSubchart returns the subchart's entry in the list of dependencies.
func (c *randomChart) addSubchart(name string) string {
	key := name
	entry := "- name: " + name + "\n  version: 1.0.0"
	if c.IntN(5) == 0 {
		key = "as" + name
		entry += "\n  alias: " + key
	}
	switch c.IntN(8) {
	case 0, 1, 2:
		entry += "\n  condition: " + c.addBoolean(key+".enabled")
	case 3:
		entry += "\n  condition: " + c.addBoolean("install"+name)
	case 4:
		entry += "\n  condition: " + c.addBoolean("parts."+name)
	case 5:
		c.top.addBoolean("tags." + name)
		entry += "\n  tags: [" + name + "]"
	}
	sub := &randomChart{
		generator: c.generator,
		name:      name,
		dir:       c.dir + "charts/" + name + []string{"/", "-1.0.0.tgz/"}[c.IntN(2)],
		path:      c.path + key + ".",
		depth:     c.depth + 1,
		values:    map[string]any{},
	}
	sub.fill()
	return entry
}

// The first shapes are those of crds/.
const (
	folderShapes = 5
	shapes       = 13
)

func (c *randomChart) addShape(id string, shape int) {
	name := "crds/" + id + ".yaml"
	var text string
	switch shape {
	case 0:
		text = c.newCRD() + "---\n" + c.newCRD()
	case 1:
		name, text = "crds/deep/"+id+".json", asJSON(c.newCRD())
	case 2:
		text = CRD("shared.a.example.com")
	case 3:
		text = strings.Replace(CRD("contested.c.example.com"), "A thing.", fmt.Sprint("Variant ", c.IntN(2)), 1)
	case 4:
		text = c.newCRD() + "---\n" + object("Namespace", c.name+id) + "---\n" + c.newCRD()
	default:
		name, text = "templates/crd"+id+".yaml", c.template(id, shape-folderShapes)
	}
	if c.IntN(5) == 0 {
		text = strings.ReplaceAll(text, "\n", "\r\n")
	}
	c.files[c.dir+name] = text
}

func (c *randomChart) template(id string, shape int) string {
	labelled := func() string { return c.newCRD("labels:", `  owner: {{ include "`+c.name+`.label" . }}`) }
	switch shape {
	case 0:
		return c.gated(labelled())
	case 1:
		return labelled() + "---\n" + c.gated(labelled())
	case 2:
		return c.gated(object("Secret", c.name+id+"-{{ .Chart.Name }}")) + "---\n" + c.gated(labelled())
	case 3:
		c.files[c.dir+"files/"+id+"/crd.yaml"] = labelled()
		return c.gated(`{{- range $path, $_ := .Files.Glob "files/` + id + `/*" }}` +
			"\n---\n{{ tpl ($.Files.Get $path) $ }}\n{{- end }}\n")
	case 4:
		return c.gated(c.newCRD("annotations:", "  helm.sh/hook: pre-install"))
	case 5:
		return c.gated(asJSON(c.newCRD()))
	case 6:
		return c.gated(CRD("twice.b.example.com"))
	}
	looped := strings.ReplaceAll(CRD("PLURAL.b.example.com"), "PLURAL", c.name+id+"{{ . }}")
	return c.gated("{{- range list \"x\" \"y\" }}\n---\n" + looped + "{{- end }}\n")
}

func (c *randomChart) gated(text string) string {
	return "{{- if .Values." + c.addBoolean(fmt.Sprint("flag", len(c.booleans))) + " }}\n" + text + "{{- end }}\n"
}

// newCRD returns a CRD with a new name, in one of three API groups.
func (g *generator) newCRD(metadata ...string) string {
	g.crds++
	return CRD(fmt.Sprintf("things%d.%s.example.com", g.crds, []string{"a", "b", "c"}[g.IntN(3)]), metadata...)
}

func asJSON(crd string) string {
	// The CRDs are made here, and are valid.
	data, _ := yaml.YAMLToJSON([]byte(crd))
	return string(data) + "\n"
}

func object(kind, name string) string {
	return "apiVersion: v1\nkind: " + kind + "\nmetadata:\n  name: " + name + "\n"
}
