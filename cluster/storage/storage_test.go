package storage

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/crdsplit/crdsplit/cluster/internal/objects"
	"github.com/crdsplit/crdsplit/internal/apiserver"
)

func TestMissingPaths(t *testing.T) {
	decode := func(text string) map[string]any {
		object, err := objects.Decode([]byte(text))
		if err != nil {
			t.Fatal(err)
		}
		return object
	}
	before := decode(`{"spec": {"every": "1m", "off": false, "empty": [], "ports": [{"a": 1, "b": 2}, {"a": 3}]}}`)
	after := decode(`{"spec": {"every": "1m0s", "added": 1, "ports": [{"a": 1}]}}`)
	want := []string{"spec.off", "spec.ports[0].b", "spec.ports[1]"}
	if got := missingPaths("", before, after); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

// Nothing shows what a webhook makes of an object that cannot be read in the version that it lies in.
func TestAnUnservedVersionBehindAWebhookStopsThePlan(t *testing.T) {
	crd, err := apiserver.Decode([]byte(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  conversion:
    strategy: Webhook
    webhook: {conversionReviewVersions: [v1], clientConfig: {service: {namespace: web, name: convert}}}
  versions:
    - {name: v1, served: false, schema: {openAPIV3Schema: {type: object, properties: {colour: {type: string}}}}}
    - {name: v2, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
`))
	if err != nil {
		t.Fatal(err)
	}
	migration := &Migration{Name: crd.Name, From: []string{"v1"}, To: "v2", crd: crd}
	if err := new(Plan).eachLoss(t.Context(), migration, nil); !errors.Is(err, ErrUnserved) {
		t.Errorf("got %v, want %v", err, ErrUnserved)
	}
}

func TestABackupKeepsWhatItHolds(t *testing.T) {
	path := filepath.Join(t.TempDir(), "saved.yaml")
	cutOff := errors.New("cut off")
	for _, run := range []struct {
		text string
		err  error
	}{{"first\n", nil}, {"half", cutOff}, {"second\n", nil}} {
		if err := checkBackup(path); err != nil {
			t.Fatal(err)
		}
		err := extendBackup(path, func(w io.Writer) error {
			_, err := io.WriteString(w, run.text)
			return errors.Join(err, run.err)
		})
		if !errors.Is(err, run.err) {
			t.Fatal(err)
		}
	}
	text, err := os.ReadFile(path)
	if want := backupHeader + "first\nsecond\n"; err != nil || string(text) != want {
		t.Errorf("got %q and %v, want %q", text, err, want)
	}
	if files, err := os.ReadDir(filepath.Dir(path)); err != nil || len(files) != 1 {
		t.Errorf("the folder holds %v: %v", files, err)
	}
}
