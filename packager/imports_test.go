package packager_test

import (
	"os/exec"
	"regexp"
	"testing"
)

// TestImportsPointOneWay keeps the stages pure, oci free of CRDs, and the
// program free of the Helm packages that are slow to start.
func TestImportsPointOneWay(t *testing.T) {
	const own = `crdsplit/crdsplit/`
	const slowToStart = `helm/v[34]/pkg/(action|cli|downloader|getter|kube|registry|repo)$`
	for pkg, forbidden := range map[string]string{
		"./internal/discover": own + `(oci|internal/transport|packager(/(internal/(split|prove)|source|mirror))?$)`,
		"./internal/split":    own + `(oci|internal/transport|packager(/(internal/prove|source|mirror))?$)`,
		"./internal/prove":    own + `(oci|internal/transport|packager(/(internal/split|source|mirror))?$)`,
		".":                   own + `cluster`,
		"./mirror":            own + `cluster`,
		"../oci":              own + `packager`,
		"../cmd/crdsplit":     slowToStart + "|" + own + `internal/test`,
	} {
		imports, err := exec.CommandContext(t.Context(), "go", "list", "-deps", pkg).Output()
		if err != nil {
			t.Fatal(err)
		}
		if found := regexp.MustCompile("(?m)" + forbidden).Find(imports); found != nil {
			t.Errorf("%s imports %s", pkg, found)
		}
	}
}
