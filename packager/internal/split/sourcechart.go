package split

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/crdsplit/crdsplit/internal/format"
	"github.com/crdsplit/crdsplit/packager/internal/cache"
	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/discover"
)

// sourceChartName names the companion's subchart that holds the CRDs' text. Helm stores the
// files of the top chart in the release Secret, but not those of its subcharts.
const sourceChartName = "crd-source"

// flatten makes a file's name of its path in upstream.
var flatten = strings.NewReplacer("charts/", "", "templates/", "", "/", "_")

// sourceChart builds the chart with the text of every CRD and all that it needs to render.
// It also tells whether that includes upstream's default values once for each Helm.
func (s *splitter) sourceChart(ctx context.Context) (chart *nested, helmsDiffer bool, err error) {
	chart = newNested(sourceChartName, "holds the text of the CRDs, which the release Secret then need not store")
	chart.files = slices.Clone(s.copies)

	taken := nameSet{}
	for _, t := range s.imitatedTemplates() {
		name := taken.take("templates/_"+flatten.Replace(s.location(t.Ref)), ".tpl")
		chart.files = append(chart.files, chartfile.File{Name: name, Data: s.wrapped(t.Ref, s.sourceName(t.Ref))})
	}
	if s.needs.HasTemplates {
		chart.files = append(chart.files, s.helperFiles()...)
	}
	if !s.needs.Imitates {
		return chart, false, nil
	}
	imitations, err := s.imitationFiles(ctx)
	chart.files = append(chart.files, imitations...)
	return chart, len(imitations) > 1, err
}

// staticCopies returns the plan's entry for each static CRD, and a file for each distinct text.
func (s *splitter) staticCopies() (static []planStatic, copies []chartfile.File) {
	taken := nameSet{}
	byName := map[string][]chartfile.File{}
	for _, f := range s.folders {
		for _, crd := range filter(f.objects, folderObject.isCRD) {
			hasSameText := func(file chartfile.File) bool { return bytes.Equal(file.Data, crd.data) }
			at := slices.IndexFunc(byName[crd.name], hasSameText)
			if at < 0 {
				file := chartfile.File{Name: taken.take("static/"+crd.name, ".yaml"), Data: crd.data}
				at = len(byName[crd.name])
				byName[crd.name] = append(byName[crd.name], file)
				copies = append(copies, file)
			}
			static = append(static, planStatic{
				Name:  crd.name,
				Group: crd.group,
				Chart: gatedID(f.instance),
				From:  f.instance.Path + "/" + crd.from,
				Copy:  byName[crd.name][at].Name,
			})
		}
	}
	return static, copies
}

// sourceName returns the name of the named template that holds a file's text.
func (s *splitter) sourceName(ref discover.Ref) string { return s.defineName(s.location(ref)) }

// wrappedFiles holds the results of wrapped, which most versions of a chart leave as they were.
var wrappedFiles = cache.New[cache.Key, []byte](16 << 20)

// wrapped returns a template file of upstream, less its defines, as one named template.
func (s *splitter) wrapped(ref discover.Ref, name string) []byte {
	text := s.templateText(ref)
	key := cache.KeyOfString(text).Then(cache.KeyOf(name))
	file, _ := wrappedFiles.Remember(key, len(text), func() ([]byte, error) {
		body, _ := hoistDefines(text)
		return wrap(name, body), nil
	})
	return file
}

// helperFiles returns the named templates that the companion loads as a release of its own. Where upstream
// may skip a CRD, the companion has to edit them as text, so the skipping templates are among these files.
func (s *splitter) helperFiles() []chartfile.File {
	byName := s.upstreamHelpers()
	var text strings.Builder
	text.WriteString("{{- /* Gathered by crdsplit: upstream's named templates, for the companion as a release. */}}\n")
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		text.WriteString(byName[name])
	}
	files := []chartfile.File{{Name: "helpers.tpl", Data: []byte(text.String())}}
	if !s.needs.SkipsItself {
		return files
	}

	taken := nameSet{}
	for _, t := range filter(s.imitatedTemplates(), func(t *discover.Template) bool { return s.skipping[t.Ref] }) {
		name := taken.take("skipping/"+flatten.Replace(s.location(t.Ref)), ".tpl")
		files = append(files, chartfile.File{Name: name, Data: s.wrapped(t.Ref, s.sourceName(t.Ref))})
	}
	for i, file := range files {
		files[i].Data = []byte(routeTpl(string(file.Data), s.defineName("tpl")))
	}
	return files
}

// upstreamHelpers returns, by name, what the templates of CRDs may include: the copy of each named template
// that Helm would use, and the files that they include by path.
func (s *splitter) upstreamHelpers() map[string]string {
	templates := s.imitatedTemplates()
	byName := map[string]string{}
	for _, ref := range s.inv.Helpers {
		_, defines := hoistDefines(s.templateText(ref))
		for _, define := range defines {
			uses := func(t *discover.Template) bool { return t.MayInclude(define.name) }
			if slices.ContainsFunc(templates, uses) && (!define.empty || byName[define.name] == "") {
				byName[define.name] = define.text + "\n"
			}
		}
	}
	for _, t := range templates {
		for _, ref := range t.Includes {
			for _, n := range filter(s.inv.Instances, func(n *discover.Instance) bool { return n.Chart == ref.Chart }) {
				path := n.Path + "/" + ref.File
				byName[path] = string(s.wrapped(ref, path))
			}
		}
	}
	return byName
}

// fileChartName names the companion's subchart with a copy of a chart's .Files, or returns ""
// if no template of CRDs reads those.
func (s *splitter) fileChartName(c *chartfile.Chart) string {
	isRead := slices.ContainsFunc(s.imitatedTemplates(), func(t *discover.Template) bool {
		return t.UsesFiles && (t.Chart == c || t.UsesSubcharts && s.relocates(c))
	})
	if !isRead {
		return ""
	}
	return "crd-files-" + strconv.Itoa(slices.Index(s.inv.Instances, s.firstInstance(c)))
}

func (s *splitter) fileCharts() []*nested {
	var charts []*nested
	for _, n := range s.imitatedInstances() {
		name := s.fileChartName(n.Chart)
		if name == "" || n != s.firstInstance(n.Chart) {
			continue
		}
		chart := newNested(name, "holds a copy of the files that upstream's templates of CRDs can read")
		for _, f := range n.Chart.Helm.Files {
			rest, inFolder := strings.CutPrefix(f.Name, "crds/")
			isForHelm := strings.HasPrefix(f.Name, "charts/") || strings.HasPrefix(f.Name, "requirements.")
			switch {
			case inFolder && s.relocates(n.Chart):
				relocated := format.RelocatedFolder + "/" + rest
				chart.files = append(chart.files, chartfile.File{Name: relocated, Data: f.Data})
			case !inFolder && !isForHelm && f.Name != ignoreFile:
				chart.files = append(chart.files, chartfile.File{Name: f.Name, Data: f.Data})
			}
		}
		charts = append(charts, chart)
	}
	return charts
}
