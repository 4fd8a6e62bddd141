package export_test

import (
	"bytes"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"sigs.k8s.io/yaml"

	"github.com/crdsplit/crdsplit/internal/apiserver"
	"github.com/crdsplit/crdsplit/packager/compat"
	"github.com/crdsplit/crdsplit/packager/export"
)

const cronTabs = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
spec:
  group: example.com
  names: {kind: CronTab, plural: crontabs}
  versions:
    - {name: v1alpha1, served: false}
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              required: [image, replicas]
              properties:
                image: {type: string}
                replicas: {type: integer, default: 1, minimum: 0, exclusiveMinimum: true}
                mode: {type: string, enum: [fast, slow]}
                timeout: {type: string, format: duration}
                port: {x-kubernetes-int-or-string: true, anyOf: [{type: integer}, {type: string}]}
                tags: {type: array, x-kubernetes-list-type: set, items: {type: string}}
                properties: {type: object, properties: {type: {type: string}}}
                steps: {type: array, items: {type: object, properties: {run: {type: string}}}}
                limits: {type: object, additionalProperties: {type: object, properties: {max: {type: number}}}}
                extra: {type: object, x-kubernetes-preserve-unknown-fields: true, properties: {known: {type: object}}}
                template: {type: object, x-kubernetes-embedded-resource: true, properties: {data: {type: string}}}
                source:
                  type: object
                  properties: {git: {type: string}, url: {type: string}, ref: {type: string}}
                  oneOf: [{required: [git], properties: {git: {minLength: 1}}}, {required: [url]}]
`

func compiled(t *testing.T) *jsonschema.Schema {
	t.Helper()
	files, err := export.Schemas(compat.Set{"crontabs.example.com": []byte(cronTabs)})
	if err != nil || len(files) != 1 || files[0].Path != "example.com/crontab_v1.json" {
		t.Fatalf("got %s and %v", files, err)
	}
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource("crontab.json", decode(t, string(files[0].Data))); err != nil {
		t.Fatal(err)
	}
	return compiler.MustCompile("crontab.json")
}

func decode(t *testing.T, text string) any {
	t.Helper()
	asJSON, err := yaml.YAMLToJSON([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	value, err := jsonschema.UnmarshalJSON(bytes.NewReader(asJSON))
	if err != nil {
		t.Fatal(err)
	}
	return value
}

// Each verdict is also that of the API server's own code, where a pruned field counts as refused.
func TestSchemasJudgeAsTheAPIServer(t *testing.T) {
	schema := compiled(t)
	crd, err := apiserver.Decode([]byte(cronTabs))
	if err != nil {
		t.Fatal(err)
	}
	server, err := apiserver.NewSchema(&crd.Spec, apiserver.StorageVersion(&crd.Spec))
	if err != nil {
		t.Fatal(err)
	}
	for fields, valid := range map[string]bool{
		"":                                      true,
		"replicas: 2, mode: fast, timeout: 90s": true,
		"mode: null, steps: null, source: null": true,
		"port: 80":                              true,
		"port: http":                            true,
		"properties: {type: a}":                 true,
		"limits: {cpu: {max: 1.5}, memory: null}":     true,
		"extra: {anything: [1]}":                      true,
		"source: {git: a, ref: b}":                    true,
		"template: {apiVersion: v1, kind: ConfigMap}": true,

		"replica: 2":                 false,
		"replicas: 0":                false,
		"mode: quick":                false,
		"port: true":                 false,
		"tags: [a, a]":               false,
		"tags: [null]":               false,
		"properties: {typ: a}":       false,
		"steps: [{rnu: a}]":          false,
		"limits: {cpu: {maxx: 1}}":   false,
		"extra: {known: {inner: 1}}": false,
		"source: {git: a, url: b}":   false,
		"template: {data: a}":        false,
	} {
		text := "{apiVersion: example.com/v1, kind: CronTab, metadata: {name: a}, spec: {image: b, " + fields + "}}"
		if err := schema.Validate(decode(t, text)); (err == nil) != valid {
			t.Errorf("%s: got %v", fields, err)
		}
		var object map[string]any
		if err := yaml.Unmarshal([]byte(text), &object); err != nil {
			t.Fatal(err)
		}
		pruned := server.Prune(object)
		if reasons := server.Validate(t.Context(), object); (len(pruned)+len(reasons) == 0) != valid {
			t.Errorf("%s: the API server prunes %v and says %v", fields, pruned, reasons)
		}
	}
}

func TestSchemasCoverTheFieldsOfEveryObject(t *testing.T) {
	schema := compiled(t)
	for text, valid := range map[string]bool{
		"{apiVersion: example.com/v1, kind: CronTab, metadata: {labels: {a: b}, creationTimestamp: null}}": true,

		"{apiVersion: example.com/v1, kind: CronTab, metadata: {label: {a: b}}}":  false,
		"{apiVersion: example.com/v1, kind: CronTab, metadata: {labels: {a: 1}}}": false,
		"{apiVersion: example.com/v1, kind: CronTab, spek: {}}":                   false,
		"{apiVersion: example.com/v2, kind: CronTab}":                             false,
		"{apiVersion: example.com/v1}":                                            false,
	} {
		if err := schema.Validate(decode(t, text)); (err == nil) != valid {
			t.Errorf("%s: got %v", text, err)
		}
	}
}

func TestNoPathLeavesTheFolderOrIsWrittenTwice(t *testing.T) {
	if _, err := export.CRDs(compat.Set{"../a": []byte(cronTabs)}); err == nil {
		t.Error("a CRD's name may leave the folder")
	}
	for want, crds := range map[string]compat.Set{
		"not a valid group": {"a": []byte(strings.Replace(cronTabs, "example.com", "..", 1))},
		"both define":       {"a": []byte(cronTabs), "b": []byte(cronTabs)},
	} {
		if _, err := export.Schemas(crds); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
