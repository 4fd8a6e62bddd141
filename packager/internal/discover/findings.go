package discover

import (
	"bytes"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/crdsplit/crdsplit/packager/internal/manifest"
	"github.com/crdsplit/crdsplit/packager/internal/render"
)

// FixedWebhook is a conversion webhook whose namespace is the same for every release.
type FixedWebhook struct {
	// CRD is the name of the CRD that it converts.
	CRD string
	// Target is NAMESPACE/SERVICE, or the URL of a Service.
	Target string
}

// fixedWebhooks looks at the CRDs that are files, or were rendered for render.Probe.
func fixedWebhooks(crds []Known) []FixedWebhook {
	var fixed []FixedWebhook
	for _, known := range crds {
		crd := known.Object
		if crd == nil || !strings.Contains(crd.Text, "Webhook") {
			continue
		}
		spec, _ := manifest.ReadSpec(crd.Text) // A spec of the wrong shape has no webhook to report.
		webhook := FixedWebhook{crd.Name(), spec.Webhook}
		isOutsideCluster := strings.Contains(spec.Webhook, "://") && !strings.Contains(spec.Webhook, ".svc")
		follows := strings.Contains(spec.Webhook, render.Probe.Namespace)
		if spec.Webhook != "" && !isOutsideCluster && !follows && !slices.Contains(fixed, webhook) {
			fixed = append(fixed, webhook)
		}
	}
	return fixed
}

// RemoteSchema is a values.schema.json that refers to a schema on the web, which Helm fetches at
// every install.
type RemoteSchema struct {
	// File is counted from the top chart.
	File string
	// URL is the first address that Helm would fetch.
	URL string
}

func remoteSchemas(instances []*Instance) []RemoteSchema {
	var remote []RemoteSchema
	for _, instance := range firstInstances(instances) {
		if url := firstRemoteURL(instance.Chart.Helm.Schema); url != "" {
			remote = append(remote, RemoteSchema{instance.Location("values.schema.json"), url})
		}
	}
	return remote
}

// reference matches a keyword that can lead out of a schema, and its value.
var reference = regexp.MustCompile(`"\$(?:ref|dynamicRef|schema)"\s*:\s*"([^"#]+)`)

// firstRemoteURL compiles a schema with the library that Helm uses, since which references are
// followed, and to where, depends on the draft and on each $id on the way.
func firstRemoteURL(schema []byte) string {
	// Compiling is slow, and most schemas refer only to themselves and to a draft that is built in.
	leadsOut := func(match [][]byte) bool { return !bytes.Contains(match[1], []byte("//json-schema.org/")) }
	if !slices.ContainsFunc(reference.FindAllSubmatch(schema, -1), leadsOut) {
		return ""
	}
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(schema))
	if err != nil {
		return ""
	}
	const location = "file:///values.schema.json"
	var loader urlRecorder
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(&loader)
	if compiler.AddResource(location, document) == nil {
		_, _ = compiler.Compile(location) // It fails at the first URL, which is all that is wanted.
	}
	return loader.url
}

// urlRecorder is a loader of schemas that fetches nothing.
type urlRecorder struct{ url string }

func (r *urlRecorder) Load(url string) (any, error) {
	if !strings.HasPrefix(url, "http://") && !strings.HasPrefix(url, "https://") {
		return true, nil // This is the schema that admits everything.
	}
	r.url = url
	return nil, errors.New("not fetched")
}

// A CRD's text has both of these keys at any indentation, even inside a ConfigMap. A role, a patch
// or a hook that only names the kind lacks the second.
var (
	crdKindKey = regexp.MustCompile(`\bkind"?:\s*["']?` + manifest.CRDKind + `\b`)
	pluralKey  = regexp.MustCompile(`\bplural"?:`)
)

// looseFiles returns the files that hold the text of a CRD.
func looseFiles(instances []*Instance) []string {
	var files []string
	for _, instance := range firstInstances(instances) {
		for _, file := range instance.Chart.Files {
			isProse := strings.HasSuffix(file.Name, ".md") || strings.HasSuffix(file.Name, ".txt")
			if !isProse && mentionsCRD(file.Data) && crdKindKey.Match(file.Data) && pluralKey.Match(file.Data) {
				files = append(files, instance.Location(file.Name))
			}
		}
	}
	slices.Sort(files)
	return files
}
