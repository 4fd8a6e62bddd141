package render

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/crdsplit/crdsplit/packager/internal/cache"
	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
)

// CheckSchema holds a chart's own merged values to its values.schema.json, if it has one.
// It fetches nothing: a reference to another file or to a URL accepts everything.
func (e *Engine) CheckSchema(c *chartfile.Chart, values map[string]any) error {
	if len(bytes.TrimSpace(c.Helm.Schema)) == 0 {
		return nil
	}
	var reader digester
	key := schemaCheck{cache.KeyOfString(chartfile.Text(c.Helm.Schema)), reader.given(values)}
	if _, passed := passedChecks.Get(key); passed && !reader.gaveUp {
		return nil
	}
	schema, err := e.load(c).schema()
	if err == nil {
		err = schema.Validate(values)
	}
	if err != nil {
		return fmt.Errorf("%s/values.schema.json: %s", c.Name(), strings.Join(strings.Fields(err.Error()), " "))
	}
	if !reader.gaveUp {
		passedChecks.Put(key, true, 0)
	}
	return nil
}

type schemaCheck struct {
	schema cache.Key
	values digest
}

var passedChecks = cache.New[schemaCheck, bool](1 << 20)

var schemas = cache.New[cache.Key, *jsonschema.Schema](4 << 20)

func compileSchema(data []byte) (*jsonschema.Schema, error) {
	return schemas.Remember(cache.KeyOfBytes(data), 5*len(data), func() (*jsonschema.Schema, error) {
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
	})
}

// nowhere answers each reference with the schema that accepts everything.
type nowhere struct{}

func (nowhere) Load(string) (any, error) { return true, nil }
