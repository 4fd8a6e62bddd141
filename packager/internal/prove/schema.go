package prove

import (
	"bytes"
	"encoding/json"
	"strings"
	"sync"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/render"
)

// admitted holds the schemas of the parent and the companion to accept the
// values that Helm checks against them, if upstream's accepts its own.
func (t *trial) admitted(got *render.Result, m mode) *MismatchError {
	if m.off {
		return nil // the default mode has all the keys that this one has
	}
	if schema := t.parent.Helm.Schema; !bytes.Equal(schema, t.upstream.Helm.Schema) || !admitsAnyKey(schema) {
		if mismatch := t.fits(t.parent, got.Values); mismatch != nil && t.fits(t.upstream, t.Upstream.Values) == nil {
			return mismatch
		}
	}
	if values, ok := got.Values[t.companion.Name()].(map[string]any); ok && got.Enabled[t.companion.Name()] {
		return t.fits(t.companion.Chart, values)
	}
	return nil
}

// admitsAnyKey tells, without compiling it, that a schema says nothing of the keys that it does not list.
func admitsAnyKey(schema []byte) bool {
	var keywords map[string]json.RawMessage
	if json.Unmarshal(schema, &keywords) != nil {
		return false
	}
	for _, harmless := range []string{"$schema", "$id", "$defs", "definitions", "title", "description", "type", "properties", "required"} {
		delete(keywords, harmless)
	}
	return len(keywords) == 0
}

func (p *Prover) fits(c *chartfile.Chart, values map[string]any) *MismatchError {
	if len(bytes.TrimSpace(c.Helm.Schema)) == 0 {
		return nil
	}
	compile, _ := p.schemas.LoadOrStore(c, sync.OnceValues(func() (*jsonschema.Schema, error) { return compileSchema(c.Helm.Schema) }))
	schema, err := compile.(func() (*jsonschema.Schema, error))()
	if err == nil {
		err = schema.Validate(values)
	}
	if err != nil {
		return &MismatchError{Object: c.Name() + "/values.schema.json", Problem: strings.Join(strings.Fields(err.Error()), " ")}
	}
	return nil
}

func compileSchema(data []byte) (*jsonschema.Schema, error) {
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	const name = "chart:///values.schema.json"
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(nowhere{})
	if err := compiler.AddResource(name, document); err != nil {
		return nil, err
	}
	return compiler.Compile(name)
}

// nowhere answers each reference to another file or to a URL with a schema
// that accepts everything: a chart must not make crdsplit fetch anything.
type nowhere struct{}

func (nowhere) Load(string) (any, error) { return true, nil }
