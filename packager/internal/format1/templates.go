package format1

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/template/parse"

	"github.com/opencontainers/go-digest"

	"github.com/crdsplit/crdsplit/packager/internal/discover"
)

// helperDigests are those of the generated helpers, before they were given the companion's name:
// the companion's, the parent's, and the parent's with the guard.
var helperDigests = []digest.Digest{
	"sha256:d1245fc5c8f5425273e10b84504c20391b91660c37d7b4d1106aec299a12126a",
	"sha256:a27a8ff6abc86de016b9807ea945c4053ec10322989e8c2edf134d458b279675",
	"sha256:79de785da647d3c2f0a63a53cf627c0fec1ff943c270d068c1c8aaf945149964",
}

// namePlaces are all the places in the helpers that got the companion's name.
var namePlaces = []string{
	`.Values "COMPANION"`, `.Subcharts "COMPANION"`, `"prefix" "COMPANION."`, `subchart COMPANION is missing`,
	`set COMPANION.enabled`, `set COMPANION.guard`, `COMPANION.{{`, `with COMPANION."`,
}

// callers are the added templates that only call a helper, as they print once parsed.
var callers = []string{
	`{{template "crdsplit.finish" .}}`,
	`{{template "crdsplit.hide" .}}`,
	`{{if .Chart.IsRoot}}{{template "crdsplit.standalone" .}}{{end}}`,
}

// namedTree is a named template as it prints once parsed, and so without comments and trim markers.
type namedTree struct{ name, text string }

// parseFile returns what a template file runs, and the named templates that it defines.
func parseFile(source string) (body string, defines []namedTree, err error) {
	const own = "\x00"
	file := parse.New(own)
	file.Mode = parse.SkipFuncCheck
	trees := map[string]*parse.Tree{}
	if _, err := file.Parse(source, "", "", trees); err != nil {
		return "", nil, fmt.Errorf("%w: %w", errStrange, err)
	}
	for name, tree := range trees {
		if tree != file && !parse.IsEmptyTree(tree.Root) {
			defines = append(defines, namedTree{name, printed(tree)})
		}
	}
	return printed(file), defines, nil
}

// printed returns a template as it was before it was made to read the relocated crds/.
func printed(tree *parse.Tree) string {
	markBraces(tree.Root)
	return undoRelocation(tree.Root.String())
}

// markBraces keeps the text of a template from printing like an action.
func markBraces(list *parse.ListNode) {
	if list == nil {
		return
	}
	for _, node := range list.Nodes {
		var branch parse.BranchNode
		switch node := node.(type) {
		case *parse.TextNode:
			node.Text = bytes.ReplaceAll(node.Text, []byte("{"), []byte(`\{`))
		case *parse.IfNode:
			branch = node.BranchNode
		case *parse.RangeNode:
			branch = node.BranchNode
		case *parse.WithNode:
			branch = node.BranchNode
		}
		markBraces(branch.List)
		markBraces(branch.ElseList)
	}
}

// crdLookup is what the companion's copy of a template has as "omit dict", so that it finds no CRD.
var crdLookup = regexp.MustCompile(`\blookup "apiextensions\.k8s\.io/\w+" "CustomResourceDefinition"`)

// readUpstreamTemplates notes upstream's named templates, and each file's body under the two names
// that it may have been given.
func (a *audit) readUpstreamTemplates() {
	a.upstreamTrees = map[namedTree]bool{}
	for _, n := range a.Upstream.Instances {
		for _, file := range n.Chart.Helm.Templates {
			body, trees, err := parseFile(string(file.Data))
			if err != nil {
				continue // Nothing can then be traced to this file.
			}
			trees = append(trees,
				namedTree{a.prefix + n.Location(file.Name), body}, namedTree{n.Path + "/" + file.Name, body})
			for _, tree := range trees {
				a.upstreamTrees[tree] = true
				a.upstreamTrees[namedTree{tree.name, crdLookup.ReplaceAllString(tree.text, "omit dict")}] = true
			}
		}
	}
}

// bodyOf returns what a template runs, once it has traced each of its named templates to upstream.
func (a *audit) bodyOf(source string) (string, error) {
	body, defines, err := parseFile(source)
	if err != nil {
		return "", err
	}
	for _, define := range defines {
		if !a.upstreamTrees[define] {
			return "", fmt.Errorf("upstream does not have this text of the named template %q", define.name)
		}
	}
	return body, nil
}

// onlyDefines accounts for a file that holds upstream's text as named templates.
func (a *audit) onlyDefines(source string) error {
	body, err := a.bodyOf(source)
	if err == nil && strings.TrimSpace(body) != "" {
		return errStrange
	}
	return err
}

// stubOptions may end the call that has the place of a template which makes CRDs.
var stubOptions = regexp.MustCompile(` "top" true( "files" "` + filesChart + `\d+")?}}$`)

// editedTemplate accounts for a template that reads the relocated crds/, or that has become a stub.
func (a *audit) editedTemplate(ref discover.Ref, source string) error {
	body, err := a.bodyOf(source)
	if err != nil {
		return err
	}
	for _, n := range a.Upstream.Instances {
		name := a.prefix + n.Location(ref.File)
		stub := fmt.Sprintf(`{{template %q dict "scope" . "file" %q "source" %q}}`, a.prefix+"divert", ref.File, name)
		isStub := stubOptions.ReplaceAllString(body, "}}") == stub
		if n.Chart == ref.Chart && (isStub || a.upstreamTrees[namedTree{name, body}]) {
			return nil
		}
	}
	return errStrange
}

// addedTemplate accounts for the generated helpers with their plan, and for the templates that call them.
func (a *audit) addedTemplate(source string) error {
	helpers, plan, hasPlan := strings.Cut(source, "\n{{- define "+strconv.Quote(a.prefix+"plan")+" }}{{ ")
	if !hasPlan {
		body, defines, err := parseFile(source)
		if err != nil || len(defines) > 0 || !slices.Contains(callers, a.unnamed(strings.TrimSpace(body))) {
			return errStrange
		}
		return nil
	}
	plan, err := strconv.Unquote(strings.TrimSuffix(plan, " }}{{ end }}\n"))
	if err != nil || !slices.Contains(helperDigests, digest.FromString(a.unnamed(helpers))) {
		return errStrange
	}
	return a.plan(plan)
}

// unnamed takes the companion's name and version out of a generated text. It returns "" for a text
// that would not have been given them in each place.
func (a *audit) unnamed(text string) string {
	plain := strings.ReplaceAll(text, `"`+a.prefix, `"crdsplit.`)
	for _, place := range namePlaces {
		plain = strings.ReplaceAll(plain, strings.ReplaceAll(place, "COMPANION", a.Companion.Name()), place)
	}
	if strings.NewReplacer(`"crdsplit.`, `"`+a.prefix, "COMPANION", a.Companion.Name()).Replace(plain) != text {
		return ""
	}
	return plain
}

// translation is the part of a pipeline that turned a path in crds/ into one in the relocated folder.
const translation = `print "^" | replace "^crds/" "^` + relocated + `" | trimPrefix "^"`

// keyTranslation followed each range, and gave its key the old path back.
var keyTranslation = regexp.MustCompile(`\{\{if hasPrefix "crds-upstream/" \(toString \$\w+\)}}` +
	`\{\{\$\w+ = trimPrefix "crds-upstream" \$\w+ \| print "crds"}}\{\{end}}`)

func undoRelocation(text string) string {
	text = keyTranslation.ReplaceAllString(text, "")
	text = strings.ReplaceAll(text, "| "+translation+" |", "|")
	var undone []byte
	for {
		before, after, found := strings.Cut(text, " | "+translation+")")
		undone = append(undone, before...)
		if !found {
			return string(undone)
		}
		open := unclosedParenthesis(undone)
		if open >= 0 {
			undone = slices.Delete(undone, open, open+1)
		} else {
			undone = append(undone, translation...) // No translation looks like this, so it stays a difference.
		}
		text = after
	}
}

// unclosedParenthesis returns the index of the last one that text leaves open, or -1.
func unclosedParenthesis(text []byte) int {
	depth := 0
	for i, character := range slices.Backward(text) {
		switch character {
		case ')':
			depth++
		case '(':
			depth--
		}
		if depth < 0 {
			return i
		}
	}
	return -1
}
