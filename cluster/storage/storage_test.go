package storage

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/crdsplit/crdsplit/cluster/internal/objects"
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
