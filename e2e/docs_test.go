//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// exampleRegistry is the host that the manual and charts/crdsplit.yaml publish to.
const exampleRegistry = "registry.example.com"

// pageSetup holds, by page, what its commands need beyond a copy of charts/.
var pageSetup = map[string]func(*shell){}

var (
	fence       = regexp.MustCompile("(?ms)^ *```([^\n]*)\n(.*?)^ *```$")
	fileInfo    = regexp.MustCompile(`\bfile=(\S+)`)
	usesCluster = regexp.MustCompile(`\b(kubectl|crdsplit cluster|helm (install|upgrade))\b`)
)

// TestDocs runs each page of the manual as a reader would, from top to bottom.
// A block tagged "sh" is run, and one tagged "file=NAME" is saved under that name.
func TestDocs(t *testing.T) {
	t.Parallel()
	pages, err := filepath.Glob(filepath.Join(repoRoot, "docs", "*.md"))
	check(t, err)
	for _, page := range append(pages, filepath.Join(repoRoot, "README.md")) {
		text, err := os.ReadFile(page)
		check(t, err)
		script, runs := pageScript(string(text))
		if !runs {
			continue
		}
		name, err := filepath.Rel(repoRoot, page)
		check(t, err)
		t.Run(filepath.Base(page), func(t *testing.T) {
			t.Parallel()
			if !usesCluster.MatchString(script) {
				runPage(newShell(t), name, script)
				return
			}
			eachHelm(t, func(t *testing.T, sh *shell) {
				sh.connect(startCluster(t))
				runPage(sh, name, script)
			})
		})
	}
}

// pageScript joins a page's blocks into one script, and reports whether it has a command to run.
func pageScript(page string) (script string, runs bool) {
	var b strings.Builder
	for _, block := range fence.FindAllStringSubmatch(page, -1) {
		info, body := block[1], block[2]
		if file := fileInfo.FindStringSubmatch(info); file != nil {
			fmt.Fprintf(&b, "mkdir -p %s\n", filepath.Dir(file[1]))
			fmt.Fprintf(&b, "cat >%s <<'END_OF_FILE'\n%sEND_OF_FILE\n", file[1], body)
		} else if info == "sh" {
			b.WriteString(body)
			runs = true
		}
	}
	return b.String(), runs
}

// runPage runs a page's script beside a copy of charts/, with a registry of its own for the example's.
func runPage(sh *shell, name, script string) {
	t := sh.t
	registry := startDistribution(t, distributionOptions{tls: true})
	sh.trust(registry)
	local := strings.NewReplacer(exampleRegistry, registry.host).Replace

	// Programs reach loopback directly, so only a request for another host comes here.
	outside := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		t.Errorf("a command tried to reach %s", r.Host)
		w.WriteHeader(http.StatusForbidden)
	}))
	defer outside.Close()
	sh.setenv("HTTPS_PROXY", outside.URL)
	sh.setenv("HTTP_PROXY", outside.URL)

	check(t, os.CopyFS(sh.path("charts"), os.DirFS(filepath.Join(repoRoot, "charts"))))
	sh.write("charts/crdsplit.yaml", local(sh.read("charts/crdsplit.yaml")))
	if setup := pageSetup[name]; setup != nil {
		setup(sh)
	}
	sh.run("bash", "-euxo", "pipefail", sh.write(filepath.Join(sh.home, "page.sh"), local(script)))
}
