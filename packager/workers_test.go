package packager_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/crdsplit/crdsplit/internal/testchart"
	"github.com/crdsplit/crdsplit/packager"
)

func withWorkers(t *testing.T, opts packager.SplitOptions) packager.SplitOptions {
	t.Helper()
	opts.Workers = packager.NewWorkers(packager.WorkerOptions{Processes: 1, Memory: 256 << 20})
	t.Cleanup(opts.Workers.Close)
	return opts
}

func TestWorkersChangeNoResult(t *testing.T) {
	upstream := testchart.Files{
		"Chart.yaml":  testchart.Metadata("app"),
		"values.yaml": "size: 0\nlist: [a]\n",
		"crds/a.yaml": testchart.CRD("as.example.com"),
		"templates/b.yaml": testchart.CRD("bs.example.com",
			`annotations: {seen: '{{ kindOf .Values.size }} {{ toJson .Values.list }}'}`),
	}.Pack(t)
	here := packager.SplitOptions{CRDValues: packager.Values{"size": 2.0, "list": []any{}}}
	there := withWorkers(t, here)

	for name, run := range map[string]func(packager.SplitOptions) (any, error){
		"Split":   func(o packager.SplitOptions) (any, error) { return packager.Split(t.Context(), upstream, o) },
		"Inspect": func(o packager.SplitOptions) (any, error) { return packager.Inspect(t.Context(), upstream, o) },
		"CRDs":    func(o packager.SplitOptions) (any, error) { return packager.CRDs(t.Context(), upstream, o) },
		"Shared": func(o packager.SplitOptions) (any, error) {
			return packager.Shared(t.Context(), upstream, "shared", []string{"example.com"}, o)
		},
	} {
		want, wantErr := run(here)
		got, gotErr := run(there)
		if err := errors.Join(wantErr, gotErr); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
			t.Errorf("%s differs in a worker:\n%s", name, diff)
		}
	}
}

func TestWorkersOutliveAnyChart(t *testing.T) {
	const cycle = `{{ $d := dict }}{{ $_ := merge $d (dict "d" $d) }}`
	opts := withWorkers(t, packager.SplitOptions{})
	for _, test := range []struct {
		name, template string
		reason         error
	}{
		{"a cycle printed", cycle + `# {{ $d }}`, packager.ErrRunaway},
		{"a cycle copied", cycle + `# {{ deepCopy $d | len }}`, packager.ErrRunaway},
		{"a huge result", `# {{ wrapWith 1 (repeat 99999 "y") (repeat 99999 "x") | len }}`, packager.ErrRunaway},
		{"a broken template", `{{ if }}`, packager.ErrTemplate},
		{"broken output", `a: [`, packager.ErrSyntax},
		{"a harmless template", `# {{ .Release.Name }}`, nil},
	} {
		upstream := testchart.Files{
			"Chart.yaml":       testchart.Metadata("app"),
			"crds/a.yaml":      testchart.CRD("as.example.com"),
			"templates/x.yaml": test.template,
		}.Pack(t)
		_, err := packager.Split(t.Context(), upstream, opts)
		if !errors.Is(err, test.reason) || err != nil && strings.Contains(err.Error(), "\n") {
			t.Errorf("%s: got %v, want %v on one line", test.name, err, test.reason)
		}
	}
}

func TestAValueMayBeALongConstant(t *testing.T) {
	const (
		word = "constant"
		line = word + word + word + word + word + word + word + word + word + word + word
		page = line + line + line + line + line + line + line + line + line + line + line
		long = page + page + page + page + page + page + page + page + page + page + page
	)
	pair := mustSplit(t, bothWays().Pack(t), packager.SplitOptions{Values: packager.Values{"ci": long}})
	if len(pair.CRDs) != 2 {
		t.Errorf("got %v", pair.CRDs)
	}
}
