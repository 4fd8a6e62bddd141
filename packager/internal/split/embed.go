package split

import (
	"crypto/sha256"
	"embed"
	"encoding/hex"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"text/template"

	"github.com/crdsplit/crdsplit/internal/format"
	"github.com/crdsplit/crdsplit/internal/helmcmd"
	"github.com/crdsplit/crdsplit/internal/markdown"
	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/discover"
	"github.com/crdsplit/crdsplit/packager/internal/manifest"
	"github.com/crdsplit/crdsplit/packager/internal/render"
)

// These files go into the charts. What stands between [[ and ]] is filled in by crdsplit, from a
// page. What stands between {{ and }} is for Helm, and names that start with "crdsplit." get the
// chart's own namespace instead.
//
//go:embed templates
var embedded embed.FS

// manual is where the generated messages send a reader.
const manual = "https://github.com/crdsplit/crdsplit/blob/main/docs/"

// page fills in the embedded files.
type page struct {
	needs
	Companion, Parent, Version, Repository string
	MigratingPage, UpgradingPage           string
	// HelmsDiffer is set if the companion holds upstream's default values once for each Helm.
	HelmsDiffer bool

	Hosts     []pageHost
	GroupKeys []string
	CRDs      []pageCRD
	// KnownValues matches the keys of the companion's values, and OwnGroups the API groups of upstream's CRDs.
	KnownValues, OwnGroups string
	// CRDValues are the values of the set as JSON, if it has any.
	CRDValues              string
	Commands               helmcmd.Commands
	Caveats, SwitchCaveats []string
	Jobs                   []discover.Job
	FixedWebhooks          []discover.FixedWebhook
	Edits                  []edit
}

type pageCRD struct {
	Name  string
	InSet bool
	// Gates are the companion's values that decide whether it is delivered.
	Gates []string
}

func (s *splitter) newPage() page {
	p := page{
		needs:         s.needs,
		Companion:     s.name,
		Parent:        s.inv.Chart.Name(),
		Version:       s.version(),
		Repository:    s.opts.Repository,
		MigratingPage: manual + "migrating.md",
		UpgradingPage: manual + "upgrading.md",
		Hosts:         s.pageHosts(),
		KnownValues:   s.knownValues(),
		OwnGroups:     s.ownGroups(),
		GroupKeys:     s.groupKeys(),
		CRDs:          s.pageCRDs(),
		Commands:      s.commands(helmcmd.ReleaseName(s.inv.Chart.Name()), s.version()),
		SwitchCaveats: s.enabledCaveats(),
		Jobs:          s.inv.Jobs,
		FixedWebhooks: s.inv.FixedWebhooks,
	}
	p.Caveats = slices.Concat(p.SwitchCaveats, s.otherCaveats())
	if len(s.inv.CRDValues) > 0 {
		p.CRDValues = render.JSON(s.inv.CRDValues)
	}
	return p
}

func (s *splitter) pageCRDs() []pageCRD {
	inSet := discover.Names(s.inv.Set.Objects)
	var crds []pageCRD
	for _, known := range s.inv.Known {
		crd := pageCRD{Name: known.Name, InSet: inSet[known.Name]}
		for _, gate := range known.Gates {
			crd.Gates = append(crd.Gates, "parent.values."+gate)
		}
		if s.wants(manifest.GroupOf(known.Name)) {
			crds = append(crds, crd)
		}
	}
	return slices.CompactFunc(crds, func(a, b pageCRD) bool { return a.Name == b.Name })
}

// groupKeys returns the keys under the groups value.
func (s *splitter) groupKeys() []string {
	var keys []string
	for _, group := range s.groups() {
		keys = append(keys, format.GroupKey(group))
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// defineName returns the name of a generated named template.
func (s *splitter) defineName(name string) string { return s.namespace + name }

// digestOfDefines identifies all that goes into the generated named templates. Their names are
// global, and an umbrella chart may hold several versions of one chart. With this in the names,
// versions share a name only where they share the text, and their files are then the same too.
func (s *splitter) digestOfDefines() string {
	const length = 5
	hash := sha256.New()
	fmt.Fprintf(hash, "%x %v %q", embeddedDigest(), s.needs, s.plan)
	for _, t := range s.imitatedTemplates() {
		text := t.Source()
		fmt.Fprintf(hash, " %q %t %d ", s.location(t.Ref), s.inv.FolderReaders[t.Ref], len(text))
		hash.Write(text)
	}
	return hex.EncodeToString(hash.Sum(nil)[:length])
}

// fill returns an embedded file, filled in.
func (s *splitter) fill(name string, p page) ([]byte, error) {
	var text strings.Builder
	if err := embeddedTemplates().ExecuteTemplate(&text, name, p); err != nil {
		return nil, err
	}
	return []byte(strings.ReplaceAll(text.String(), `"crdsplit.`, `"`+s.namespace)), nil
}

// helpers returns the plan and some embedded files of named templates, as files of a chart.
func (s *splitter) helpers(folder string, p page, names ...string) ([]chartfile.File, error) {
	files := []chartfile.File{{Name: folder + "/" + planFile, Data: s.planTemplate()}}
	for _, name := range names {
		data, err := s.fill(name, p)
		if err != nil {
			return nil, err
		}
		files = append(files, chartfile.File{Name: folder + "/_" + path.Base(name), Data: data})
	}
	return files, nil
}

// embeddedTemplates holds each embedded file under a name such as "parent/values.yaml".
var embeddedTemplates = sync.OnceValue(func() *template.Template {
	set := template.New("").Delims("[[", "]]")
	set.Funcs(template.FuncMap{
		"text":    markdown.Text,
		"code":    markdown.Code,
		"codes":   codeList,
		"comment": yamlComment,
		"indent":  indent,
		"quote":   quoteEach,
		"include": func(name string, p page) (string, error) {
			var text strings.Builder
			err := set.ExecuteTemplate(&text, name, p)
			return text.String(), err
		},
	})
	for _, f := range embeddedFiles() {
		template.Must(set.New(f.Name).Parse(string(f.Data)))
	}
	return set
})

// embeddedDigest differs between releases of crdsplit that generate different templates.
var embeddedDigest = sync.OnceValue(func() []byte {
	hash := sha256.New()
	for _, f := range embeddedFiles() {
		hash.Write(f.Data)
	}
	return hash.Sum(nil)
})

func embeddedFiles() []chartfile.File {
	var files []chartfile.File
	// The files are part of the program, so reading them cannot fail.
	names, _ := fs.Glob(embedded, "templates/*/*")
	for _, name := range names {
		data, _ := embedded.ReadFile(name)
		files = append(files, chartfile.File{Name: strings.TrimPrefix(name, "templates/"), Data: data})
	}
	return files
}

// codeList writes each item as code in Markdown.
func codeList(items []string) string {
	codes := make([]string, len(items))
	for i, item := range items {
		codes[i] = markdown.Code(item)
	}
	return strings.Join(codes, ", ")
}

// quoteEach writes texts as the arguments of a template function.
func quoteEach(texts []string) string {
	quoted := make([]string, len(texts))
	for i, text := range texts {
		quoted[i] = strconv.Quote(text)
	}
	return strings.Join(quoted, " ")
}

// yamlComment writes text as a comment in short lines.
func yamlComment(text string) string {
	const width = 78
	lines := []string{"#"}
	for word := range strings.FieldsSeq(text) {
		if len(lines[len(lines)-1])+len(word) >= width {
			lines = append(lines, "#")
		}
		lines[len(lines)-1] += " " + word
	}
	return strings.Join(lines, "\n")
}

// indent moves every line that is not empty two columns to the right.
func indent(text string) string {
	var indented strings.Builder
	for line := range strings.Lines(text) {
		if line != "\n" {
			indented.WriteString("  ")
		}
		indented.WriteString(line)
	}
	return indented.String()
}
