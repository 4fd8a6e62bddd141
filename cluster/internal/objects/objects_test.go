package objects

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/crdsplit/crdsplit/cluster"
)

// serving returns a collection whose list is answered by continue token.
func serving(t *testing.T, pages map[string]string) Collection {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		page := pages[r.URL.Query().Get("continue")]
		switch {
		case r.URL.Path == "/version":
			page = "{}"
		case strings.Contains(page, "Expired"):
			w.WriteHeader(http.StatusGone)
		}
		fmt.Fprint(w, page)
	}))
	t.Cleanup(server.Close)
	kubeconfig := filepath.Join(t.TempDir(), "config")
	text := fmt.Sprintf("{current-context: a, contexts: [{name: a, context: {cluster: a}}], "+
		"clusters: [{name: a, cluster: {server: %q}}]}", server.URL)
	if err := os.WriteFile(kubeconfig, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("HELM_KUBEAPISERVER", "")
	client, err := cluster.Connect(t.Context(), cluster.Options{Kubeconfig: kubeconfig, Context: "a"})
	if err != nil {
		t.Fatal(err)
	}
	return Collection{Client: client, CRD: new(cluster.CRD), Version: "v1"}
}

func TestAListOutlivesItsSnapshot(t *testing.T) {
	all := serving(t, map[string]string{
		"": `{"items": [{}, {}], "kind": "WidgetList", "metadata": {"continue": "stale"}}`,
		"stale": `{"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": 410, "reason": "Expired",
			"metadata": {"continue": "fresh"}}`,
		"fresh": `{"metadata": {"continue": "last"}, "items": [{}]}`,
		"last":  `{"metadata": {}, "items": null}`,
	})
	var visited atomic.Int32
	count, err := all.Each(t.Context(), 2, func([]byte) error {
		visited.Add(1)
		return nil
	})
	if err != nil || count != 3 || visited.Load() != 3 {
		t.Errorf("counted %d and visited %d, with %v", count, visited.Load(), err)
	}
}

func TestAListThatBreaksOffIsAnError(t *testing.T) {
	const whole = `{"items": [{"a": 1}, {"b": 2}], "metadata": {"continue": "more"}}`
	for length := range len(whole) {
		if _, err := decodeList(strings.NewReader(whole[:length]), func([]byte) error { return nil }); err == nil {
			t.Errorf("%s passes for a whole list", whole[:length])
		}
	}
}

func TestATallyStaysSmall(t *testing.T) {
	const count = 5000
	var tally Tally
	for i := range count {
		shared := Problem{Path: FieldPath(fmt.Sprintf("spec.ports[%d].name", i))}
		tally.Add(Ref{Name: fmt.Sprint(i)}, []Problem{shared, shared, {Path: fmt.Sprint(".spec.keys.", i)}})
	}
	findings := tally.Findings()
	last := findings[len(findings)-1]
	if last.Path != ".spec.ports[*].name" || last.Count != count || len(last.Objects) != maxNames {
		t.Errorf("%s has %d objects and %d names", last.Path, last.Count, len(last.Objects))
	}
	if len(findings) != maxFindings+1 || findings[0].Count != count-maxFindings+1 {
		t.Errorf("there are %d findings, and the first counts %d", len(findings), findings[0].Count)
	}
}
