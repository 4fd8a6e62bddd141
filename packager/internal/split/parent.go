package split

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	yaml "go.yaml.in/yaml/v3"

	"github.com/crdsplit/crdsplit/internal/yamledit"
	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/render"
)

// fileSet is a chart's files while they are edited.
type fileSet []chartfile.File

func (f *fileSet) put(name string, data []byte) {
	if at := slices.IndexFunc(*f, func(file chartfile.File) bool { return file.Name == name }); at >= 0 {
		(*f)[at].Data = data
	} else {
		*f = append(*f, chartfile.File{Name: name, Data: data})
	}
}

func (f *fileSet) has(name string) bool {
	_, ok := chartfile.Find(*f, name)
	return ok
}

// edit changes a file, which is empty if it is missing.
func (f *fileSet) edit(name string, change func(data []byte) ([]byte, error)) error {
	data, _ := chartfile.Find(*f, name)
	data, err := change(data)
	if err != nil {
		return fmt.Errorf("%w: %s: %w; correct that file", chartfile.ErrInvalid, name, err)
	}
	f.put(name, data)
	return nil
}

func (s *splitter) parent(companion *chartfile.Chart) (*chartfile.Chart, error) {
	own, subcharts, err := s.rewrite(s.inv.Chart)
	if err != nil {
		return nil, err
	}
	carriers, declared, err := generateAll(s.folders.inParent)
	if err != nil {
		return nil, err
	}
	files := fileSet(own)
	s.addTemplates(&files)
	if err := s.declare(&files, declared); err != nil {
		return nil, err
	}
	if files.has("values.schema.json") {
		if err := files.edit("values.schema.json", func(data []byte) ([]byte, error) { return admit(data, s.plan.Added) }); err != nil {
			return nil, err
		}
	}
	return s.withValues(files, slices.Concat(subcharts, []*chartfile.Chart{companion}, carriers))
}

// addTemplates adds the helpers, and templates that run last and first of all.
func (s *splitter) addTemplates(files *fileSet) {
	first, last := "templates/crdsplit/first.yaml", "templates/0-crdsplit.yaml"
	for _, t := range s.inv.Chart.Helm.Templates {
		for render.RunOrder(first, t.Name) >= 0 {
			first = strings.Replace(first, "/", "/crdsplit/", 1)
		}
		if !render.IsPartial(t.Name) && render.RunOrder(last, t.Name) <= 0 {
			last = strings.Replace(last, "/", "/+", 1)
		}
	}
	helpers := []string{"common.tpl", "parent.tpl"}
	if len(s.inv.Templates) > 0 {
		helpers = append(helpers, "guard.tpl")
	}
	files.put(freeName("templates/_crdsplit", ".tpl", files.has), s.helpers(helpers...))
	files.put(last, fmt.Appendf(nil, "{{- /* Added by crdsplit. Its name makes Helm run it last. */}}\n{{- template %s . }}\n", s.define("finish")))
	if s.inv.HidesValues {
		files.put(first, fmt.Appendf(nil, "{{- /* Added by crdsplit. Its path makes Helm run it first. */}}\n{{- template %s . }}\n", s.define("hide")))
	}
}

// withValues builds the parent with the companion's values added to values.yaml.
func (s *splitter) withValues(files fileSet, subcharts []*chartfile.Chart) (*chartfile.Chart, error) {
	added, err := fill("parent-values.yaml", s.page(true))
	if err != nil {
		return nil, err
	}
	original, _ := chartfile.Find(files, "values.yaml")
	files.put("values.yaml", yamledit.AppendLines(original, added))
	if parent, err := chartfile.New("", files, subcharts...); err == nil && s.onlyGained(parent.Helm.Values) {
		return parent, nil
	}
	// Lines cannot be added to every layout, such as JSON or several documents.
	var block yaml.Node
	if err := yaml.Unmarshal(added, &block); err != nil {
		return nil, err
	}
	err = files.edit("values.yaml", func([]byte) ([]byte, error) {
		return yamledit.Rewrite(original, func(root *yaml.Node) {
			root.Style, root.Content = 0, append(root.Content, block.Content[0].Content...)
		})
	})
	if err != nil {
		return nil, err
	}
	return chartfile.New("", files, subcharts...)
}

// onlyGained tells whether values are upstream's, and the companion's.
func (s *splitter) onlyGained(values map[string]any) bool {
	upstream := s.inv.Chart.Helm.Values
	for key, value := range upstream {
		if !reflect.DeepEqual(value, values[key]) {
			return false
		}
	}
	return len(values) == len(upstream)+1 && values[s.name] != nil
}
