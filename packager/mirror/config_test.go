package mirror

import (
	"encoding/json"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/crdsplit/crdsplit/packager/internal/strictyaml"
)

const (
	start    = "destination: oci://example.com/m\ncharts:\n  - name: a\n    repo: .\n"
	complete = `destination: ./mirror
repository: oci://example.com/m
breaking: fail
credentials:
  example.com:5000: {usernameEnv: USER_NAME, passwordEnv: TOKEN}
charts:
  - &base
    name: a
    repo: https://example.com/charts
    versions: 1.10
    crdValues: &values {crds: {install: yes, replicas: 2}}
    accept: [1.10]
  - <<: *base
    versions: ">=2.0.0"
    limit: 3
    crdValues: {nested: *values}
    verify: {keyring: keys.gpg, cosign: [--key, a.pub]}
shared:
  - {name: common, groups: [services.example.com], from: a}
`
)

func parseConfig(text string) (*Config, error) { return ParseConfig("crdsplit.yaml", []byte(text)) }

func TestConfigHoweverItIsSaved(t *testing.T) {
	values := map[string]any{"crds": map[string]any{"install": true, "replicas": 2.0}}
	const repo = "https://example.com/charts"
	want := &Config{
		Destination: "./mirror", Repository: "oci://example.com/m", Breaking: GateFail, Path: "crdsplit.yaml",
		Credentials: map[string]Credential{"example.com:5000": {UsernameEnv: "USER_NAME", PasswordEnv: "TOKEN"}},
		Charts: []Entry{
			{Name: "a", Repo: repo, Versions: "1.10", CRDValues: values, Accept: []string{"1.10"}},
			{
				Name: "a", Repo: repo, Versions: ">=2.0.0", Limit: 3, CRDValues: map[string]any{"nested": values},
				Accept: []string{"1.10"}, Verify: Verify{Keyring: "keys.gpg", Cosign: []string{"--key", "a.pub"}},
			},
		},
		Shared: []Shared{{Name: "common", Groups: []string{"services.example.com"}, From: "a"}},
	}
	fromWindows := "\ufeff" + strings.ReplaceAll(complete, "\n", "\r\n")
	for _, text := range []string{complete, fromWindows, "---\n# comment\n---\n" + complete + "---\n"} {
		got, err := parseConfig(text)
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(want, got, cmpopts.IgnoreUnexported(Config{})); diff != "" {
			t.Error(diff)
		}
	}
}

func TestConfigFaults(t *testing.T) {
	for text, want := range map[string]string{
		"":                                     ":1: destination is missing",
		"- a":                                  ":1: the file must be a mapping",
		"destination: x":                       ":1: charts is empty",
		"destination: ghcr.io/org":             ":1: destination must start with oci://",
		"destination: localhost:5000":          ":1: destination must start with oci://",
		"destination: https://example.com":     ":1: destination must start with oci://",
		start + "    version: 1.0.0":           `:5: unknown key "version"; did you mean "versions"?`,
		start + "    values: [a.yaml]":         `:5: unknown key "values"; did you mean "valuesFiles"?`,
		start + "    crd_name: x":              `:5: unknown key "crd_name"; did you mean "crdsName"?`,
		start + "    url: x":                   `:5: unknown key "url"; did you mean "repo"?`,
		start + "colour: red":                  `:5: unknown key "colour"; the choices are breaking, caFile, `,
		start + "    name: b":                  `:5: mapping key "name" already defined at line 3`,
		start + "    versions: >=1.0":          `:5: did not find expected comment or line break; put a range`,
		"charts:\n\t- name: a":                 ":2: found character that cannot start any token; indent with spaces",
		start + "    versions: latest":         `:5: "latest" is not a version or a range`,
		start + "    versions: [1, 2]":         ":5: versions must be text",
		start + "    limit: 1.5":               ":5: limit must be a whole number",
		start + "    limit: -1":                ":5: limit must be 1 or more",
		start + "    valuesFiles: a.yaml":      ":5: valuesFiles must be a list",
		start + "    stripDescriptions: maybe": ":5: stripDescriptions must be true or false",
		start + "    digest: abc":              ":5: a digest is sha256:",
		start + "    breaking: warn":           `:5: breaking is report, fail-on-loss or fail, not "warn"`,
		start + "    accept:\n    - all":       `:6: "all" is not a version`,
		start + "    verify:":                  ":5: verify would check nothing",
		start + "  - name: b":                  ":5: repo is missing",
		start + "  - {name: B/c, repo: .}":     `:5: "B/c" cannot name a chart`,
		start + "---\ndestination: x":          ":5: a second YAML document",

		start + "sign:":             ":5: sign would sign nothing",
		start + "sign: {key: Team}": ":5: a provenance needs both",
		start + "certFile: a.pem":   ":5: a client certificate needs both",
		start + "images:":           ":5: destination is missing",
		start + "images: {destination: x, platforms: [amd64/]}": ":5: ",
		start + "    images: {include: [a]}":                    ":5: no image is mirrored until",
		start + "registries: {docker.io: 'a b'}":                ":5: ",

		start + "shared: [{name: s, groups: [a-b], from: a}]":  `:5: "a-b" is not an API group`,
		start + "shared: [{name: s, groups: [a.b], from: aa}]": `:5: "aa" is not under charts; did you mean "a"?`,
		start + "credentials:\n  h.io: {username: u}":          ":6: passwordEnv must be the name of",
		start + "credentials:\n  h.io: {password: word}":       `:6: unknown key "password"; did you mean "pass`,
	} {
		if _, err := parseConfig(text); err == nil || !strings.HasPrefix(err.Error(), "crdsplit.yaml"+want) {
			t.Errorf("%s\ngot:  %v\nwant: crdsplit.yaml%s", text, err, want)
		}
	}
}

func TestNameCollisions(t *testing.T) {
	for text, collides := range map[string]bool{
		"  - {name: a-crds, repo: .}":                        true,
		"  - {name: b, repo: ., crdsName: a-crds}":           true,
		"    crdsName: a":                                    true,
		"shared: [{name: a-crds, groups: [a.b], from: a}]":   true,
		"    crdsName: other\n  - {name: a-crds, repo: .}":   false,
		"  - {name: a, repo: ., versions: 1.0.0}":            false,
		"shared: [{name: a-shared, groups: [a.b], from: a}]": false,
	} {
		_, err := parseConfig(start + text)
		if collides {
			wantError(t, err, ErrCollision, "crdsName")
		} else {
			must(t, err)
		}
	}
}

// TestSchemaHasEveryKey keeps the published JSON Schema in step with Config.
func TestSchemaHasEveryKey(t *testing.T) {
	type schema struct {
		Properties           map[string]json.RawMessage
		Items                json.RawMessage
		AdditionalProperties json.RawMessage
	}
	var compare func(at string, data []byte, goType reflect.Type)
	compare = func(at string, data []byte, goType reflect.Type) {
		var s schema
		if err := json.Unmarshal(data, &s); err != nil {
			t.Fatalf("%s: %v", at, err)
		}
		switch {
		case goType.Kind() == reflect.Slice:
			compare(at, s.Items, goType.Elem())
		case goType.Kind() == reflect.Map && goType.Elem().Kind() == reflect.Struct:
			compare(at, s.AdditionalProperties, goType.Elem())
		case goType.Kind() == reflect.Struct:
			fields := strictyaml.Fields(goType)
			diff := cmp.Diff(sortedKeys(fields), sortedKeys(s.Properties))
			if diff != "" || string(s.AdditionalProperties) != "false" {
				t.Fatalf("%s must admit exactly the keys of %s:\n%s", at, goType, diff)
			}
			for name, field := range fields {
				compare(at+"."+name, s.Properties[name], field.Type)
			}
		}
	}
	data, err := os.ReadFile("../../schema/crdsplit.schema.json")
	if err != nil {
		t.Fatal(err)
	}
	compare("the schema", data, reflect.TypeFor[Config]())
}

func TestShardsAreDisjointAndComplete(t *testing.T) {
	for _, first := range []int{0, 1} {
		sizes := map[int]int{}
		for chart := range 300 {
			owners := 0
			for index := first; index < first+3; index++ {
				if (Shard{index, 3}).has(fmt.Sprint("chart", chart)) {
					owners++
					sizes[index]++
				}
			}
			if owners != 1 {
				t.Fatalf("chart%d is in %d shards", chart, owners)
			}
		}
		if sizes[1] < 70 || sizes[2] < 70 || sizes[1]+sizes[2] > 230 {
			t.Errorf("uneven shards: %v", sizes)
		}
	}
	for _, bad := range []string{"", "1", "4/3", "-1/3", "0/0", "a/b"} {
		if _, err := ParseShard(bad); err == nil {
			t.Errorf("%q is taken for a shard", bad)
		}
	}
}

func FuzzConfig(f *testing.F) {
	f.Add(complete)
	f.Add("a: &a [*a]")
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := parseConfig(text); err != nil && !strings.HasPrefix(err.Error(), "crdsplit.yaml") {
			t.Errorf("the error does not name the file: %v", err)
		}
	})
}

func TestAccept(t *testing.T) {
	entry := Entry{Accept: []string{"1.2", "v3.0.0", ">=4.1 <5", "6.x"}}
	for version, want := range map[string]bool{
		"1.2.0": true, "1.2.1": false, "3.0.0": true, "3.0.0+up1": false,
		"4.0.9": false, "v4.7.0": true, "5.0.0": false, "6.3.1": true,
	} {
		if entry.accepts(version) != want {
			t.Errorf("%s: want %v", version, want)
		}
	}
}
