package images

import (
	"iter"
	"slices"
	"strings"
)

// cutOut stands where an image's name was cut out of a text.
const cutOut = "\x00"

// separators end a word. Braces, dollars and stars do not, so that a pattern or a name with a
// variable in it stays one word, which is then no valid name.
const separators = " \t\r\n\"'`=,;()[]<>|\\"

// wordsIn yields where each word of a text starts, and the word.
func wordsIn(text string) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		for start := 0; start < len(text); {
			length := strings.IndexAny(text[start:], separators)
			if length < 0 {
				length = len(text) - start
			}
			if length > 0 && !yield(start, text[start:start+length]) {
				return
			}
			start += length + 1
		}
	}
}

// transport goes before an image's name in the arguments of skopeo and its kin.
const transport = "docker://"

// nameIn returns the part of a word that may be a name, and where in the word it starts. A full stop
// at the end belongs to a sentence, and a brace to a mapping.
func nameIn(word string) (name string, offset int) {
	name = strings.TrimPrefix(word, transport)
	return strings.TrimRight(name, ".}"), len(word) - len(name)
}

// words records the images in plain text, such as an argument or a script. It returns the text
// with their names cut out.
func (s *scanner) words(text string, at position) string {
	var rest strings.Builder
	id := mentionID{field: at.field}
	before := len(s.mentions)
	whole := strings.TrimSpace(text)
	inText := min(at.around, nearLabel)
	isScript := at.key == "command" || at.key == "args" || strings.HasSuffix(at.key, ".sh") ||
		strings.HasPrefix(text, "#!")
	roles := rolesIn(text, isScript)
	if at.role != unknownRole {
		roles[nameStart(text)] = at.role
	}
	// made holds the names of the images that the text has made so far.
	made := map[string]bool{}
	lineEnd := 0
	for line := range strings.Lines(text) {
		lineStart := lineEnd
		lineEnd += len(line)
		if strings.HasPrefix(strings.TrimSpace(line), "#") {
			rest.WriteString(line)
			continue
		}
		var previous string
		var copied, previousEnd int
		var around evidence
		for start, word := range wordsIn(line) {
			switch between := line[previousEnd:start]; {
			case word == whole:
				around = at.around
			case between == ",":
				// The label before a list holds for all its items, though not for a lone word among them.
				around = min(around, labelled)
			case introduces(previous, between):
				around = max(inText, evidenceInText(previous))
			default:
				around = inText
			}
			if strings.HasPrefix(word, transport) {
				around = max(around, labelled)
			}
			name, offset := nameIn(word)
			id.word++
			role := roles[lineStart+start]
			around = max(around, role.evidence())
			if role == written {
				made[name] = true
			}
			if !made[name] && mayBeName(name, around) && s.mention(name, around, id) {
				rest.WriteString(line[copied : start+offset])
				rest.WriteString(cutOut)
				copied = start + offset + len(name)
			}
			// In JSON, a colon stands by itself between a key's quotes and its text.
			if word != ":" {
				previous, previousEnd = word, start+len(word)
			}
		}
		rest.WriteString(line[copied:])
	}
	// A policy's pattern for containers has the same fields as a pod.
	isPattern := strings.ContainsAny(text, "*?{")
	if at.around == podField && len(s.mentions) == before && !isPattern && !slices.Contains(placeholders, text) {
		s.notePartial(at)
	}
	return rest.String()
}

// introduces tells whether a word is the label of the next one, given the text between them.
func introduces(word, between string) bool {
	isElement := between == ">" // As in <image>a/b:c</image>.
	return isElement || strings.HasPrefix(word, "-") || strings.HasSuffix(word, ":") ||
		strings.ContainsAny(between, "=:")
}

// evidenceInText is evidenceOf for a label in running text. There, "image: missing" is more often a
// message than a field, so only a flag may introduce a name of a single word.
func evidenceInText(label string) evidence {
	if strings.HasPrefix(label, "-") {
		return evidenceOf(label)
	}
	return min(evidenceOf(label), labelled)
}

// mayBeName spares most words the cost of being parsed: without a label, a name needs a tag or a digest.
func mayBeName(word string, around evidence) bool {
	return around >= labelled || strings.Contains(word, ":") || hasMarker(word)
}

// notePartial records a field that names an image incompletely. Embedded documents are passed over,
// since they are often a copy of all the chart's values, used or not.
func (s *scanner) notePartial(at position) {
	if at.embedding == 0 {
		s.partial = append(s.partial, at.field)
	}
}
