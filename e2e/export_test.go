//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// TestExport applies the exported CRDs, and has the exported schema and the API server judge the same objects.
func TestExport(t *testing.T) {
	t.Parallel()
	st := newStage(newShell(t), false)
	st.write("app/Chart.yaml", "apiVersion: v2\nname: app\nversion: 1.0.0")
	st.write("app/templates/crd.yaml",
		crdWithVersions("widgets", st.domain, apiVersionWith("v1", true, "properties: {size: {type: integer}}")))
	st.stdin(st.run("crdsplit", "export", "app")).run("kubectl", "apply", "--server-side", "-f", "-")
	st.storeObject("widgets", "v1", "first", "spec: {}")

	st.run("crdsplit", "export", "app", "--format=jsonschema", "-d", "schemas")
	schema, err := jsonschema.NewCompiler().Compile(st.path("schemas/" + st.domain + "/widgets_v1.json"))
	check(t, err)
	for field, valid := range map[string]bool{"size": true, "sise": false} {
		object := fmt.Sprintf(`{"apiVersion": "%s/v1", "kind": "Widgets", "metadata": {"name": "a"}, "spec": {%q: 1}}`,
			st.domain, field)
		decoded, err := jsonschema.UnmarshalJSON(strings.NewReader(object))
		check(t, err)
		bySchema := schema.Validate(decoded)
		byServer := st.stdin(object).try("kubectl", "create", "--dry-run=server", "--validate=strict", "-f", "-")
		if (bySchema == nil) != valid || (byServer.code == 0) != valid {
			t.Errorf("%s: the schema says %v, and the API server %q", field, bySchema, byServer.stderr)
		}
	}
}
