package render

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"text/template"
)

// maxNesting is how deep includes may nest; Helm allows as many of one name.
const maxNesting = 1000

// run is the state of one render.
type run struct {
	ctx      context.Context //nolint:containedctx // a run lasts for one call
	engine   *Engine
	stopped  atomic.Bool
	set      *template.Template
	random   randomSource
	refusal  string
	depth    int
	tplCalls int
	// held counts the bytes of the finished templates and the open writers.
	held int
	// work is how many more bytes functions may return. A template can keep them all.
	work int64
}

func newRun(ctx context.Context, e *Engine, request Request, work int64) (r *run, stop func() bool) {
	r = &run{ctx: ctx, engine: e, work: work, random: randomSource{seed: request.Release.Seed}}
	r.set = template.New("gotpl").Option("missingkey=zero").Funcs(r.functions(request))
	return r, context.AfterFunc(ctx, func() { r.stopped.Store(true) })
}

// functions returns Helm's template functions, bound to the run.
func (r *run) functions(request Request) template.FuncMap {
	functions := maps.Clone(pureFunctions())
	maps.Copy(functions, r.random.functions())
	functions["include"] = r.include
	functions["tpl"] = r.tpl
	functions["toYaml"] = r.engine.yaml.encode
	functions["mustToYaml"] = r.engine.yaml.encode
	functions["fromYaml"] = r.engine.yaml.decode
	functions["fail"] = func(message string) string {
		r.refusal = cmp.Or(r.refusal, message, "fail")
		return ""
	}
	functions["required"] = func(message string, value any) any {
		if value == nil || value == "" {
			r.refusal = cmp.Or(r.refusal, message, "required")
			return ""
		}
		return value
	}
	functions["lookup"] = func(_, kind, _, name string) map[string]any {
		if request.Lookup != nil {
			return request.Lookup(kind, name)
		}
		return map[string]any{}
	}
	for name, function := range functions {
		functions[name] = r.bounded(function, growth[name])
	}
	return functions
}

func (r *run) add(path string, parsed *Parsed) {
	// AddParseTree has no error to return for a tree that parsed.
	_, _ = r.set.AddParseTree(path, parsed.Body)
	for name, tree := range parsed.Defines {
		_, _ = r.set.AddParseTree(name, tree)
	}
}

func (r *run) execute(output Output, scope map[string]any) Output {
	r.refusal, r.random.calls = "", 0
	text, err := r.include(output.Path, scope)
	r.held += len(text)
	output.Data, output.Text, output.Refusal = nil, dropNoValue(text), r.refusal
	if errors.Is(err, ErrLimit) {
		output.Err = err
	} else if err != nil {
		output.Text, output.Err = "", fmt.Errorf("%w: %s", ErrTemplate, innermost(err))
	}
	return output
}

func (r *run) include(name string, dot any) (string, error) {
	if r.depth++; r.depth > maxNesting {
		r.depth--
		return "", fmt.Errorf("%w: %q includes itself more than %d deep", ErrLimit, name, maxNesting)
	}
	out := writers.Get().(*writer)
	defer writers.Put(out)
	out.run = r
	out.text.Reset()
	err := r.set.ExecuteTemplate(out, name, dot)
	out.run = nil
	r.depth--
	r.held -= out.text.Len()
	if errors.Is(err, ErrLimit) {
		err = limitCause(err) // or its text grows with each level
	}
	return out.text.String(), err
}

func (r *run) tpl(source string, dot any) (string, error) {
	if !strings.Contains(source, "{{") {
		return dropNoValue(source), nil
	}
	parsed, err := r.engine.parseInline(source)
	if err != nil {
		return "", err
	}
	if len(parsed.Defines) > 0 { // they last for this call only
		outer := r.set
		defer func() { r.set = outer }()
		if r.set, err = outer.Clone(); err != nil {
			return "", err
		}
		r.set.Option("missingkey=zero")
	}
	r.tplCalls++ // a name of its own: an empty template does not replace an earlier one
	name := "tpl " + strconv.Itoa(r.tplCalls)
	r.add(name, parsed)
	text, err := r.include(name, dot)
	return dropNoValue(text), err
}

func dropNoValue(text string) string { return strings.ReplaceAll(text, "<no value>", "") }

// writer collects a template's output and enforces the limits.
type writer struct {
	run  *run
	text bytes.Buffer
}

var writers = sync.Pool{New: func() any { return new(writer) }}

func (w *writer) Write(data []byte) (int, error) {
	if w.run.stopped.Load() {
		return 0, context.Cause(w.run.ctx)
	}
	if w.run.held+len(data) > MaxOutput {
		return 0, errTooLarge
	}
	w.run.held += len(data)
	return w.text.Write(data)
}

// limitCause returns the error that wraps ErrLimit itself.
func limitCause(err error) error {
	for next := errors.Unwrap(err); next != nil && errors.Unwrap(next) != nil; next = errors.Unwrap(next) {
		err = next
	}
	return err
}

// innermost keeps the last of the nested locations in a template's error.
func innermost(err error) string {
	text := err.Error()
	for _, part := range strings.Split(text, "template: ")[1:] {
		if strings.Contains(part, "executing") && !strings.HasPrefix(part, "tpl:") {
			text = text[strings.LastIndex(text, part):]
		}
	}
	return strings.Join(strings.Fields(text), " ")
}
