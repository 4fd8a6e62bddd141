package compat

import (
	"bytes"
	"fmt"
	"hash/crc64"
	"strconv"

	"k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"
)

var crcTable = crc64.MakeTable(crc64.ECMA)

// Fingerprint returns 16 hex digits that are equal for two copies of a CRD whose specs agree,
// whatever their descriptions, key order, indentation and quoting. It tells copies apart for a
// report and is no defence against forgery.
//
// Published manifests record it, so what it returns must not change. Those of chart format 1
// hold another fingerprint, of 12 digits, which cannot be compared with this one.
func Fingerprint(document []byte) string {
	sum, ok := scannedSum(document)
	if !ok {
		sum = parsedSum(document)
	}
	return fmt.Sprintf("%016x", sum)
}

// parsedSum adds up a hash of each value under spec together with its path.
func parsedSum(document []byte) uint64 {
	tree, err := parseTree(document)
	if err != nil {
		return crc64.Checksum(document, crcTable)
	}
	fields, _ := tree.(map[string]any)
	return node{}.sum(fields["spec"])
}

func parseTree(text []byte) (tree any, err error) {
	text, err = yaml.YAMLToJSON(text)
	if err != nil {
		return nil, err
	}
	err = json.Unmarshal(text, &tree)
	return tree, err
}

// role says what the keys of a mapping are.
type role int

const (
	keywords role = iota
	fieldNames
	data
)

// node is a place under a CRD's spec.
type node struct {
	// path is a hash of the way there.
	path uint64
	keys role
	// prose is set for the keyword "description".
	prose bool
}

func (n node) field(key []byte) node {
	child := node{path: extend(n.path, '.', key)}
	switch {
	case n.keys == data:
		child.keys = data
	case n.keys == fieldNames:
		child.keys = keywords
	case string(key) == "properties":
		child.keys = fieldNames
	case string(key) == "default", string(key) == "enum", string(key) == "example":
		child.keys = data
	case string(key) == "description":
		child.prose = true
	}
	return child
}

func (n node) item(index int) node {
	return node{path: extend(n.path, '[', []byte(strconv.Itoa(index))), keys: n.keys, prose: n.prose}
}

// sum hashes a decoded value at n. A null counts as no value, as it does for the API server.
func (n node) sum(value any) uint64 {
	if n.prose {
		return 0
	}
	total := n.path
	switch value := value.(type) {
	case nil:
		return 0
	case map[string]any:
		for key, field := range value {
			total += n.field([]byte(key)).sum(field)
		}
	case []any:
		for i, item := range value {
			total += n.item(i).sum(item)
		}
	case string:
		return n.text([]byte(value))
	default:
		return n.literal(fmt.Append(nil, value))
	}
	return total
}

// text hashes a string at n, and literal hashes a number or a boolean.
func (n node) text(value []byte) uint64    { return extend(n.path, '"', value) }
func (n node) literal(value []byte) uint64 { return extend(n.path, '=', value) }

// extend hashes text after a path. The last step keeps sums of hashes from cancelling out.
func extend(path uint64, mark byte, text []byte) uint64 {
	hash := crc64.Update(path+uint64(mark), crcTable, text)
	return (hash ^ hash>>32) * 0x9e3779b97f4a7c15
}

// level is a key or a list item that the line being scanned lies under.
type level struct {
	node
	column int
	isItem bool
	// children counts the keys or items seen under it so far.
	children int
}

// holds reports whether an entry lies under the level. A list may be as far left as its key.
func (l level) holds(e entry) bool {
	return l.column < e.indent || l.column == e.indent && !l.isItem && e.dashes > 0
}

// scannedSum is parsedSum in one pass over the lines, if the CRD is plain block YAML.
//
// Parsing instead makes a first sync of ten versions of kube-prometheus-stack take 40% more time.
func scannedSum(document []byte) (sum uint64, ok bool) {
	// stack is empty outside the spec.
	var stack []level
	// enter goes down to a child of the innermost level, which then counts as a collection.
	enter := func(child level) {
		parent := &stack[len(stack)-1]
		if parent.children == 0 {
			sum += parent.path
		}
		parent.children++
		stack = append(stack, child)
	}
	seenSpec := false
	for rest := bytes.TrimPrefix(document, []byte("\ufeff")); len(rest) > 0; {
		e, ok := nextEntry(rest)
		if !ok || e.dashes > 1 {
			return 0, false
		}
		rest = rest[len(e.text):]
		if e.indent == blank {
			continue
		}
		for len(stack) > 0 && !stack[len(stack)-1].holds(e) {
			stack = stack[:len(stack)-1]
		}
		if len(stack) == 0 {
			if e.indent == 0 && string(e.key) == "spec" && e.value == nil {
				seenSpec = true
				stack = append(stack, level{})
			}
			continue
		}
		if stack[len(stack)-1].prose || e.key != nil && !hasTextKey(e) {
			return 0, false
		}
		if e.dashes > 0 {
			list := stack[len(stack)-1]
			enter(level{node: list.item(list.children), column: e.indent, isItem: true})
		}
		if e.key != nil {
			enter(level{node: stack[len(stack)-1].field(e.key), column: e.column})
		}
		hash, ok := stack[len(stack)-1].sumOfEntry(e)
		if !ok {
			return 0, false
		}
		sum += hash
	}
	return sum, seenSpec
}

// sumOfEntry hashes an entry's value at n. Only a value that is not obvious goes to the parser.
func (n node) sumOfEntry(e entry) (sum uint64, ok bool) {
	switch {
	case e.value == nil, n.prose && !e.isFlow():
		return 0, true
	case string(e.value) == "true", string(e.value) == "false", isSmallInteger(e.value):
		return n.literal(e.value), true
	case isPlainText(e.value):
		return n.text(e.value), true
	}
	value, err := parseTree(e.text)
	if items, ok := value.([]any); ok && len(items) == 1 {
		value = items[0]
	}
	if fields, ok := value.(map[string]any); ok && e.key != nil {
		value = fields[string(e.key)]
	}
	return n.sum(value), err == nil
}

// hasTextKey reports whether an entry's key means just what it spells.
func hasTextKey(e entry) bool {
	if e.text[e.column] == '"' {
		return e.text[e.column+1+len(e.key)] == '"' && !bytes.ContainsRune(e.key, '\\')
	}
	return isPlainText(e.key)
}

// isPlainText reports whether YAML is sure to read an unquoted scalar as the string that it spells.
func isPlainText(scalar []byte) bool {
	if len(scalar) == 0 || bytes.ContainsAny(scalar, "\n\r\t#") {
		return false
	}
	first := scalar[0]
	if (first < 'a' || first > 'z') && (first < 'A' || first > 'Z') && first != '^' && first != '$' {
		return false
	}
	for _, word := range [...]string{"y", "n", "yes", "no", "on", "off", "true", "false", "null"} {
		if len(scalar) == len(word) && bytes.EqualFold(scalar, []byte(word)) {
			return false
		}
	}
	return true
}

// isSmallInteger reports whether a scalar is a number in the spelling that Go gives it.
func isSmallInteger(scalar []byte) bool {
	const mostDigits = 15
	hasLeadingZero := len(scalar) > 1 && scalar[0] == '0'
	return len(scalar) <= mostDigits && !hasLeadingZero && len(bytes.Trim(scalar, "0123456789")) == 0
}
