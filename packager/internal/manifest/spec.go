package manifest

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/crdsplit/crdsplit/packager/internal/cache"
)

// Spec is what a CRD says apart from its schemas.
type Spec struct {
	Kind string `json:"kind,omitempty"`
	// Versions are those that are served, and Storage the one that is stored.
	Versions []string `json:"versions,omitempty"`
	Storage  string   `json:"storageVersion,omitempty"`
	// Webhook is where conversions go, as NAMESPACE/SERVICE or a URL, or empty.
	Webhook string `json:"conversionWebhook,omitempty"`
}

type clientConfig struct {
	URL     string
	Service struct{ Name, Namespace string }
}

// ReadSpec reads the spec of a well-formed CRD, v1 or v1beta1.
func ReadSpec(doc string) (Spec, error) {
	const bytesPerSpec = 200
	spec, err := knownSpecs.Remember(BodyKey(doc), bytesPerSpec, func() (Spec, error) {
		if spec, err := parseSpec(withoutSchemas(doc)); err == nil {
			return spec, nil
		}
		// An anchor may have gone with the schemas.
		return parseSpec(doc)
	})
	spec.Versions = slices.Clone(spec.Versions) // It reaches the library's callers.
	return spec, err
}

// knownSpecs holds the spec of each CRD by its BodyKey.
var knownSpecs = cache.New[cache.Key, Spec](1 << 20)

func parseSpec(doc string) (Spec, error) {
	var crd struct {
		Spec struct {
			Names    struct{ Kind string }
			Version  string
			Versions []struct {
				Name            string
				Served, Storage bool
			}
			Conversion struct {
				Strategy            string
				Webhook             struct{ ClientConfig clientConfig }
				WebhookClientConfig clientConfig
			}
		}
	}
	if err := yaml.Unmarshal([]byte(doc), &crd); err != nil {
		return Spec{}, syntaxError(err, 0)
	}
	spec := Spec{Kind: crd.Spec.Names.Kind, Storage: crd.Spec.Version}
	for _, version := range crd.Spec.Versions {
		if version.Served {
			spec.Versions = append(spec.Versions, version.Name)
		}
		if version.Storage {
			spec.Storage = version.Name
		}
	}
	if old := crd.Spec.Version; old != "" && !slices.Contains(spec.Versions, old) {
		spec.Versions = append(spec.Versions, old)
	}
	if conversion := crd.Spec.Conversion; conversion.Strategy == "Webhook" {
		client := cmp.Or(conversion.Webhook.ClientConfig, conversion.WebhookClientConfig)
		spec.Webhook = cmp.Or(client.URL, client.Service.Namespace+"/"+client.Service.Name)
	}
	return spec, nil
}

var schemaKey = regexp.MustCompile(`^ +openAPIV3Schema:\s*$`)

// withoutSchemas drops the lines below each openAPIV3Schema key. They are nearly all that there is
// to parse, and parsing them would make inspect take several times as long.
func withoutSchemas(doc string) string {
	var kept strings.Builder
	// deeper is the indentation of the lines that are being dropped, if any are.
	deeper := ""
	for line := range strings.Lines(doc) {
		if deeper != "" && (strings.HasPrefix(line, deeper) || isBlankOrComment(line)) {
			continue
		}
		deeper = ""
		if strings.Contains(line, "openAPIV3Schema:") && schemaKey.MatchString(line) {
			deeper = line[:strings.IndexByte(line, 'o')] + " "
		}
		kept.WriteString(line)
	}
	return kept.String()
}

func isBlankOrComment(line string) bool {
	text := strings.TrimSpace(line)
	return text == "" || text[0] == '#'
}
