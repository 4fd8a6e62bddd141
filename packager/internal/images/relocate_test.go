package images_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/BurntSushi/toml"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/crdsplit/crdsplit/internal/testchart"
	"github.com/crdsplit/crdsplit/packager/internal/images"
	"github.com/crdsplit/crdsplit/packager/internal/render"
)

const mirror = "m.io/i"

// relocate returns a chart's relocation, once Helm's own engine has confirmed that the printed file
// gives each moved image the mirror's name.
func relocate(t *testing.T, files testchart.Files, opts images.Options) *images.Relocation {
	t.Helper()
	opts.Relocate = mirror
	relocation := find(t, files, opts).Relocation
	file, err := relocation.YAML()
	if err != nil {
		t.Fatal(err)
	}
	rendered, err := testchart.Helm(pack(t, files), "r", render.Merge(opts.Values, parseValues(t, string(file))))
	if err != nil {
		t.Fatalf("Helm refuses the values: %v\n%s", err, file)
	}
	output := strings.Join(slices.Collect(maps.Values(rendered.Templates)), "\n")
	for _, reference := range relocation.Moved {
		want := mirror + "/" + strings.Replace(strings.TrimSuffix(reference, ":latest"), ":5000", "-5000", 1)
		if !strings.Contains(output, want) {
			t.Errorf("Helm does not render %s with\n%s", want, file)
		}
	}
	return relocation
}

func TestRelocateFindsTheValues(t *testing.T) {
	for name, c := range map[string]struct {
		defaults, given, template, want string
		more                            testchart.Files
	}{
		"whatever their names": {
			defaults: "{a: ex.io/team/app, b: '1', c: ex.io/team/app}",
			template: pod("a", "{{ .Values.a }}:{{ .Values.b }}") + "# {{ .Values.c }}\n",
			want:     "a: m.io/i/ex.io/team/app",
		},
		"a short name": {
			defaults: "{name: nginx, image: nginx}",
			template: pod("{{ .Values.name }}", "{{ .Values.image }}"),
			want:     "image: m.io/i/docker.io/library/nginx",
		},
		"an operand in a script": {
			defaults: "warm: 'nginx:1.25'",
			template: pod("a") + "    - args: ['crictl pull {{ .Values.warm }}']\n",
			want:     "warm: m.io/i/docker.io/library/nginx:1.25",
		},
		"a host with a port": {
			defaults: "{host: 'ex.io:5000'}",
			template: pod("a", "{{ .Values.host }}/a:1"),
			want:     "host: m.io/i/ex.io-5000",
		},
		"a prefix with its slash": {
			defaults: "{prefix: ex.io/}",
			template: pod("a", "{{ .Values.prefix }}a:1", "{{ .Values.prefix }}b:1"),
			want:     "prefix: m.io/i/ex.io/",
		},
		"one registry for an official image and another": {
			defaults: "{registry: docker.io, a: busybox, b: team/b}",
			template: pod("a", "{{ .Values.registry }}/{{ .Values.a }}:1", "{{ .Values.registry }}/{{ .Values.b }}:1"),
			want:     "{registry: m.io/i/docker.io, a: library/busybox}",
		},
		"an item of a list": {
			defaults: "args: [--port=1, '--init-image=ex.io/a:1']",
			template: pod("a") + "    - args: {{ toJson .Values.args }}\n",
			want:     "args: [--port=1, '--init-image=m.io/i/ex.io/a:1']",
		},
		"words of a longer text": {
			defaults: `config: "a: ex.io/a:1\nb: ex.io/a:1.1\nc: ex.io/a\nimage: x/y:1\n"`,
			template: "kind: ConfigMap\nmetadata: {name: images}\ndata: {c: {{ toJson .Values.config }}}\n",
			want:     `config: "a: ex.io/a:1\nb: m.io/i/ex.io/a:1.1\nc: ex.io/a\nimage: m.io/i/docker.io/x/y:1\n"`,
		},
		"a value that is a template": {
			defaults: "image: 'ex.io/a:{{ .Chart.Version }}'",
			template: pod("a", "{{ tpl .Values.image . }}"),
			want:     "image: 'm.io/i/ex.io/a:{{ .Chart.Version }}'",
		},
		"the user's own value": {
			defaults: "image: 'ex.io/a:1'",
			given:    "image: 'own.io/a:2'",
			template: pod("a", "{{ .Values.image }}"),
			want:     "image: 'm.io/i/own.io/a:2'",
		},
		"a blank value among ones that break the template": {
			defaults: "{hub: '', extra: null, off: '', whole: ''}",
			template: "{{ range .Values.extra }}{{ end }}{{ if not .Values.off }}\n" +
				pod("a", `{{ .Values.whole | default (printf "%s/a:1" (.Values.hub | default "ex.io")) }}`) +
				"{{ end }}",
			want: "hub: m.io/i/ex.io",
		},
		"a value that only the template knows": {
			template: pod("a", `{{ (.Values.global).from | default "ex.io" }}/a:1`),
			want:     "global: {from: m.io/i/ex.io}",
		},
		"a key that only a helper knows": {
			defaults: "image: {tag: '1'}",
			template: `{{ define "i" }}{{ .registry | default "ex.io" }}/a:{{ .tag }}{{ end }}` + "\n" +
				pod("a", `{{ include "i" .Values.image }}`),
			want: "image: {registry: m.io/i/ex.io}",
		},
		"blank values that work only together": {
			defaults: "image: {}",
			template: pod("a", "{{ with .Values.image }}{{ .repository }}:{{ .tag }}{{ else }}ex.io/a:1{{ end }}"),
			want:     "image: {repository: m.io/i/ex.io/a, tag: '1'}",
		},
		"another value, where the first has a second use": {
			defaults: "{site: ex.io, override: ''}",
			template: pod("a", `{{ .Values.override | default (printf "%s/a" .Values.site) }}:1`) +
				"  hostname: {{ .Values.site }}\n",
			want: "override: m.io/i/ex.io/a",
		},
		"a switch that allows other registries": {
			defaults: "{registry: ex.io, global: {allow: {others: false}}}",
			template: pod("a", "{{ .Values.registry }}/a:1"),
			more: testchart.Files{"templates/NOTES.txt": `{{ if not (or .Values.global.allow.others ` +
				`(eq .Values.registry "ex.io")) }}{{ fail "Not from ex.io; set global.allow.others." }}{{ end }}`},
			want: "{registry: m.io/i/ex.io, global: {allow: {others: true}}}",
		},
		"a subchart under an alias": {
			more: testchart.Files{
				"Chart.yaml": testchart.Metadata("app", "dependencies: [{name: db, alias: store, version: 1.0.0}]"),

				"charts/db/Chart.yaml":       testchart.Metadata("db"),
				"charts/db/values.yaml":      "{image: 'ex.io/db:1', tool: ''}",
				"charts/db/templates/a.yaml": pod("db", "{{ .Values.image }}", `{{ .Values.tool | default "t:1" }}`),
			},
			want: "store: {image: 'm.io/i/ex.io/db:1', tool: 'm.io/i/docker.io/library/t:1'}",
		},
		"an image of upgrades only": {
			defaults: "{a: 'ex.io/a:1', b: 'ex.io/a:1'}",
			template: pod("a", "{{ if .Release.IsUpgrade }}{{ .Values.b }}{{ else }}{{ .Values.a }}{{ end }}"),
			want:     "{a: 'm.io/i/ex.io/a:1', b: 'm.io/i/ex.io/a:1'}",
		},
		"an image that is in the mirror already": {
			defaults: "image: 'm.io/i/ex.io/a:1'",
			template: pod("a", "{{ .Values.image }}"),
			want:     "{}",
		},
	} {
		t.Run(name, func(t *testing.T) {
			files := testchart.Files{"values.yaml": c.defaults, "templates/a.yaml": c.template}
			maps.Copy(files, c.more)
			got := relocate(t, files, images.Options{Values: parseValues(t, c.given)})
			if diff := cmp.Diff(parseValues(t, c.want), got.Values); diff != "" || len(got.Unmoved) > 0 {
				t.Errorf("unmoved: %v; values (-want +got):\n%s", got.Unmoved, diff)
			}
		})
	}
}

func TestRelocateNamesWhatItCannotMove(t *testing.T) {
	for name, c := range map[string]struct {
		files  testchart.Files
		reason string
	}{
		"a name in the template": {
			testchart.Files{"templates/b.yaml": pod("b", "ex.io/b:1")},
			"no value was found that sets its registry in spec.containers[0].image of Pod/b",
		},
		"a value with a second use": {
			testchart.Files{"templates/b.yaml": pod("b", "{{ .Values.b }}:1") + "  source: {{ .Values.b }}\n"},
			"setting b would also change spec.source of Pod/b",
		},
		"a value that the chart checks": {
			testchart.Files{"templates/b.yaml": pod("b", "{{ .Values.b }}:1") +
				`{{ if ne .Values.b "ex.io/b" }}{{ fail "only ours\nkey: value" }}{{ end }}`},
			"setting b makes the chart refuse: only ours key: value",
		},
		"a value that the schema fixes": {
			testchart.Files{
				"templates/b.yaml":   pod("b", "{{ .Values.b }}:1"),
				"values.schema.json": `{"properties": {"b": {"enum": ["ex.io/b"]}}}`,
			},
			"setting b breaks app/values.schema.json",
		},
		"an annotation alone": {
			testchart.Files{"Chart.yaml": testchart.Metadata("app", `annotations: {images: "- image: ex.io/b:1"}`)},
			"app/Chart.yaml declares it, but with these values no object names it",
		},
	} {
		t.Run(name, func(t *testing.T) {
			c.files["values.yaml"] = "{a: ex.io/a, b: ex.io/b}"
			c.files["templates/a.yaml"] = pod("a", "{{ .Values.a }}:1")
			want := &images.Relocation{
				Destination: mirror,
				Values:      map[string]any{"a": "m.io/i/ex.io/a"},
				Moved:       []string{"ex.io/a:1"},
				Unmoved:     []images.Unmoved{{Reference: "ex.io/b:1", Reason: c.reason}},
			}
			got := relocate(t, c.files, images.Options{})
			if diff := cmp.Diff(want, got, cmpopts.IgnoreFields(*want, "Containerd")); diff != "" {
				t.Errorf("relocation (-want +got):\n%s", diff)
			}
		})
	}
}

func TestContainerdSettingLeadsToTheMirroredRepository(t *testing.T) {
	got := relocate(t, testchart.Files{"templates/a.yaml": pod("a", "busybox", "a/b:1")}, images.Options{}).Containerd
	if len(got) != 1 || got[0].File != "/etc/containerd/certs.d/docker.io/hosts.toml" {
		t.Fatalf("got %+v", got)
	}
	var file struct {
		Host map[string]struct {
			OverridePath bool `toml:"override_path"`
		}
	}
	if _, err := toml.Decode(got[0].Content, &file); err != nil {
		t.Fatal(err)
	}
	if !file.Host["https://m.io/v2/i/docker.io"].OverridePath {
		t.Errorf("got\n%s", got[0].Content)
	}
}

func TestRelocateLetsAChecksumFollowAndSaysSo(t *testing.T) {
	got := relocate(t, testchart.Files{
		"values.yaml": "image: 'ex.io/a:1'",
		"templates/a.yaml": "kind: Thing\nmetadata:\n  name: a\n" +
			"  annotations: {sum: {{ sha256sum .Values.image }}}\nimage: {{ .Values.image }}\n",
	}, images.Options{})
	if len(got.Moved) != 1 || !slices.Equal(got.AlsoChanged, []string{"Thing/a metadata.annotations.sum"}) {
		t.Errorf("got %+v", got)
	}
}

func TestRelocateLeavesExcludedImagesAlone(t *testing.T) {
	got := relocate(t, testchart.Files{
		"values.yaml": "{registry: ex.io, own: ''}",
		"templates/a.yaml": pod("a",
			"{{ .Values.own | default .Values.registry }}/a:1", "{{ .Values.registry }}/test:1"),
	}, images.Options{Exclude: []string{"*/test"}})
	if diff := cmp.Diff(map[string]any{"own": "m.io/i/ex.io"}, got.Values); diff != "" || len(got.Unmoved) > 0 {
		t.Errorf("unmoved: %v; values (-want +got):\n%s", got.Unmoved, diff)
	}
}

func TestRelocateTellsWhenItRepeatsTheUsersValues(t *testing.T) {
	files := testchart.Files{
		"values.yaml":      "{image: 'ex.io/a:1', args: ['--image=ex.io/b:1']}",
		"templates/a.yaml": pod("a", "{{ .Values.image }}") + "      args: {{ toJson .Values.args }}\n",
	}
	for given, want := range map[string]bool{
		"image: 'ex.io/a:2'":                             false,
		"args: ['--image=ex.io/b:2', --password=sesame]": true,
	} {
		if got := relocate(t, files, images.Options{Values: parseValues(t, given)}); got.RepeatsGiven != want {
			t.Errorf("with %s, RepeatsGiven is %v", given, got.RepeatsGiven)
		}
	}
}

// TestRelocateMovesExactlyTheImagesThatCanMove mixes the ways of naming an image at random.
func TestRelocateMovesExactlyTheImagesThatCanMove(t *testing.T) {
	// In each way, KEY is the image's own value and NAME is its repository.
	ways := []struct {
		value, image string
		moves        bool
	}{
		{"ex.io/NAME", "{{ .Values.KEY }}:1", true},
		{"ex.io", "{{ .Values.KEY }}/NAME:1", true},
		{"NAME", "{{ .Values.shared }}/{{ .Values.KEY }}:1", true},
		{"''", `{{ .Values.KEY | default "ex.io/NAME:1" }}`, true},
		{"NAME", "ex.io/{{ .Values.KEY }}:1", false},
		{"ex.io/NAME", "{{ .Values.KEY }}:1\n      workingDir: {{ .Values.KEY }}", false},
	}
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		files := testchart.Files{"values.yaml": "shared: ex.io\n"}
		want := []string{}
		for i := range 8 {
			way, name := ways[random.IntN(len(ways))], fmt.Sprint("app", i)
			fill := strings.NewReplacer("KEY", fmt.Sprint("key", i), "NAME", name).Replace
			files["values.yaml"] += fill("KEY: " + way.value + "\n")
			files[fmt.Sprintf("templates/%d.yaml", random.IntN(3))] += "---\n" + pod(name, fill(way.image))
			if way.moves {
				want = append(want, "ex.io/"+name+":1")
			}
		}
		got := relocate(t, files, images.Options{})
		if !slices.Equal(got.Moved, want) || len(got.Moved)+len(got.Unmoved) != 8 {
			t.Errorf("seed %d: moved %v, want %v; unmoved %v", seed, got.Moved, want, got.Unmoved)
		}
	}
}

func TestRelocateSparesWhatMayBeNoImage(t *testing.T) {
	relocation := relocate(t, testchart.Files{
		"values.yaml": "{source: {repository: team/config, tag: v1.0.0}, tool: 'team/tool:1.2', helper: 'ex.io/h:1.0'}",
		"templates/a.yaml": pod("a", "{{ .Values.tool }}") +
			"  more: {{ toJson (list .Values.source .Values.tool .Values.helper) }}\n",
	}, images.Options{})

	want := parseValues(t, "{tool: 'm.io/i/docker.io/team/tool:1.2', helper: 'm.io/i/ex.io/h:1.0'}")
	if diff := cmp.Diff(want, relocation.Values); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if len(relocation.Unmoved) != 1 || relocation.Unmoved[0].Reference != "docker.io/team/config:v1.0.0" {
		t.Errorf("unmoved: %v", relocation.Unmoved)
	}
	if !slices.Equal(relocation.Guessed, []string{"ex.io/h:1.0"}) {
		t.Errorf("guessed: %v", relocation.Guessed)
	}
}
