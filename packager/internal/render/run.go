package render

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"text/template"

	"helm.sh/helm/v3/pkg/chartutil"

	"github.com/crdsplit/crdsplit/packager/internal/cache"
)

// maxNesting is how deep calls of templates may nest. Helm allows 1000 includes of one name.
const maxNesting = 4000

var errTooLarge = fmt.Errorf("%w: it makes too much text", ErrLimit)

// run is the state of one render.
type run struct {
	*executor
	ctx      context.Context //nolint:containedctx // A run lasts for one call.
	stopped  atomic.Bool
	unwatch  func() bool
	engine   *Engine
	layout   *layout
	programs map[string]*program
	scopes   map[string]map[string]any
	lookup   func(kind, name string) map[string]any
	// finished counts the bytes of the templates that have run.
	finished int
	// epoch goes up whenever a memo that held may have stopped holding, and heldAt says when each last held.
	epoch  int
	heldAt map[*memo]int
	// borrowed are its copies of values, and changes is what it has done to those and to other maps.
	borrowed []spare
	changes  changeLog

	// The remaining fields are about the template that is running.
	folder    string
	scope     map[string]any
	recording *recording
	refusal   string
	depth     int
	// limit is the limit that stopped the template, if one did.
	limit error
}

// executor is the part of a run that is costly to set up, so it passes from one run to the next.
type executor struct {
	// set holds the functions, which act on the current run. It has no templates of its own.
	set     *template.Template
	current *run
	random  randomSource
	out     printed
}

var executors = sync.Pool{New: func() any {
	x := new(executor)
	x.set = template.New("gotpl").Option("missingkey=zero").Funcs(x.functions())
	return x
}}

func newRun(ctx context.Context, e *Engine, resolved *resolution, request Request) *run {
	r := &run{
		executor: executors.Get().(*executor),
		ctx:      ctx,
		engine:   e,
		layout:   resolved.layout,
		programs: resolved.programs,
		scopes:   map[string]map[string]any{},
		lookup:   request.Lookup,
		epoch:    1,
		heldAt:   make(map[*memo]int, len(resolved.sources)),
	}
	r.current = r
	r.random.seed = request.Release.Seed
	r.unwatch = context.AfterFunc(ctx, func() { r.stopped.Store(true) })
	r.addScope(resolved.top, resolved.top.name, r.borrow(resolved.values), request.Release.fields())
	return r
}

func (r *run) close() {
	r.unwatch()
	r.giveBack()
	r.current = nil
	r.out.cut(mark{})
	executors.Put(r.executor)
}

func (r *run) addScope(n *instance, folder string, values, release map[string]any) map[string]any {
	subcharts := map[string]any{}
	for _, child := range n.children {
		below, _ := values[child.name].(map[string]any)
		if below == nil || strings.Contains(child.name, ".") { // Helm reads the name as a path.
			below = map[string]any{}
		}
		subcharts[child.name] = r.addScope(child, folder+"/charts/"+child.name, below, release)
	}
	scope := map[string]any{
		"Chart":        n.about(),
		"Files":        r.engine.load(n.chart).files,
		"Values":       chartutil.Values(values),
		"Subcharts":    subcharts,
		"Release":      release,
		"Capabilities": r.engine.capabilities[r.engine.helm],
	}
	r.scopes[folder] = scope
	return scope
}

// render runs one template file.
func (r *run) render(file *templateFile) Output {
	r.folder = file.folder
	r.scope = r.scopes[file.folder]
	basePath := file.folder + "/templates"
	r.scope["Template"] = map[string]any{"Name": file.Path, "BasePath": basePath}
	r.recording = &recording{spoiled: true}
	r.refusal = ""
	r.random.calls = 0

	text, err := r.include(file.Path, r.scope)
	r.finished += len(text)
	if r.finished > MaxOutput {
		r.limit = errTooLarge
	}
	output := file.Output
	output.Refusal = r.refusal
	if !r.programs[file.Path].reads.whole {
		output.memo = r.recording.latest
	}
	switch {
	case r.limit != nil:
		output.Err = r.limit
	case err != nil:
		output.Err = fmt.Errorf("%w: %s", ErrTemplate, r.explain(err))
	default:
		output.Text = dropNoValue(text)
	}
	return output
}

func (r *run) include(name string, dot any) (string, error) {
	p, err := r.find(name)
	if err != nil {
		return "", err
	}
	text, err := r.call(name, p, dot)
	return text.String(), err
}

// template does what the template action does: it writes a named template's output in place.
func (r *run) template(name string, dot any) error {
	p, err := r.find(name)
	if err != nil {
		return err
	}
	key, mayRecall := r.memoKeyOf(p, dot)
	if !mayRecall {
		r.recording.trace(dot, p.reads)
		return r.execute(name, p, dot)
	}
	text, err := r.recall(key, name, dot)
	for piece := range text.pieces {
		r.out.add(piece)
	}
	return err
}

func (r *run) tpl(text string, dot any) (string, error) {
	if !strings.Contains(text, "{{") {
		return dropNoValue(text), nil
	}
	c, err := compileOnce("tpl", text)
	if err != nil {
		return "", err
	}
	if c.helm4Function != "" {
		r.recording.spoiled = true // Memos are shared between the Helms.
	}
	if err := c.checkFunctions(r.engine.helm); err != nil {
		return "", err
	}
	if len(c.defines) > 0 {
		// The text's own named templates last for this call only.
		defer r.usePrograms(r.programs)
		programs := maps.Clone(r.programs)
		c.define(programs)
		r.usePrograms(programs)
	}
	output, err := r.call("tpl", c.body, dot)
	return dropNoValue(output.String()), err
}

func (r *run) usePrograms(programs map[string]*program) {
	r.programs = programs
	r.epoch++
}

func (r *run) find(name string) (*program, error) {
	p := r.programs[name]
	if p == nil {
		return nil, fmt.Errorf("no template is named %q", name)
	}
	r.recording.noteCallee(name, p)
	return p, nil
}

func (r *run) isScope(dot any) bool {
	table, ok := dot.(map[string]any)
	return ok && identity(table) == identity(r.scope)
}

func (r *run) call(name string, p *program, dot any) (rope, error) {
	if key, mayRecall := r.memoKeyOf(p, dot); mayRecall {
		return r.recall(key, name, dot)
	}
	r.recording.trace(dot, p.reads)
	return r.capture(name, p, dot)
}

// capture runs a program and returns its output.
func (r *run) capture(name string, p *program, dot any) (rope, error) {
	start := r.out.mark()
	err := r.execute(name, p, dot)
	return r.out.cut(start), err
}

// execute runs a program and leaves its output in r.out.
func (r *run) execute(name string, p *program, dot any) error {
	if r.depth >= maxNesting {
		r.limit = fmt.Errorf("%w: %q includes itself more than %d deep", ErrLimit, name, maxNesting)
	}
	if _, err := r.Write(nil); err != nil {
		return err
	}
	t := r.set.New(name)
	t.Tree = p.runnable
	r.depth++
	err := t.Execute(r, dot)
	r.depth--
	// Only the innermost error is kept, or its text would grow with each level.
	if inner, ok := errors.AsType[template.ExecError](errors.Unwrap(err)); ok && inner.Name != "tpl" {
		err = inner
	}
	return cmp.Or(r.limit, err)
}

// Write collects the output, and stops a template at a limit.
func (r *run) Write(data []byte) (int, error) {
	if r.stopped.Load() {
		r.limit = context.Cause(r.ctx)
	}
	if r.finished+r.out.size()+len(data) > MaxOutput {
		r.limit = errTooLarge
	}
	if r.limit != nil {
		return 0, r.limit
	}
	return r.out.short.Write(data)
}

// print writes a long string itself, and leaves any other value for the template to print.
func (r *run) print(value reflect.Value) (reflect.Value, error) {
	if !value.IsValid() || value.Type() != reflect.TypeFor[string]() || value.Len() < cache.LongText {
		return value, nil
	}
	r.out.add(value.String())
	_, err := r.Write(nil)
	return reflect.ValueOf(""), err
}

// refuse notes a fail or an unmet required. The template runs on, so the rest of it can still be compared.
func (r *run) refuse(message string) {
	r.refusal = cmp.Or(r.refusal, message)
	r.recording.spoiled = true
}

var label = regexp.MustCompile(labelPrefix + `\d+`)

// explain returns a template's error on one line, with the paths of the files in it.
func (r *run) explain(err error) string {
	text := label.ReplaceAllStringFunc(err.Error(), r.pathOf)
	text = strings.ReplaceAll(strings.TrimPrefix(text, "template: "), templateFunction, "template")
	return strings.Join(strings.Fields(text), " ")
}

// pathOf returns the path of a file with that label, and prefers one of the running instance.
func (r *run) pathOf(label string) string {
	path := "tpl"
	for _, file := range r.layout.sources {
		parsed, err := r.engine.Parse(file.Path, file.source)
		if err == nil && parsed.compiled.label == label && (path == "tpl" || file.folder == r.folder) {
			path = file.Path
		}
	}
	return path
}

func dropNoValue(text string) string { return replace("<no value>", "", text) }
