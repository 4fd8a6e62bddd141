package images

import "strings"

// knob is a value, or one word of a value, that may supply a part of an image's name.
type knob struct {
	path valuePath
	// word is the text that the knob holds now. It is empty for a value that is blank or not set.
	word string
}

// turn is another text for a knob.
type turn struct {
	knob knob
	text string
}

// applyTo puts the text wherever the knob's word stands in its value.
func (t turn) applyTo(file overlay) {
	k, text := t.knob, t.text
	if k.word == "" {
		file.set(k.path, text)
		return
	}
	value, _ := file.get(k.path).(string)
	var changed strings.Builder
	copied := 0
	for start, word := range wordsIn(value) {
		if name, offset := nameIn(word); name == k.word {
			changed.WriteString(value[copied : start+offset])
			changed.WriteString(text)
			copied = start + offset + len(name)
		}
	}
	changed.WriteString(value[copied:])
	file.set(k.path, changed.String())
}

// writtenKnobs returns the words in the values that spell a goal's name from the point where it
// departs from the wanted one.
func writtenKnobs(values map[string]any, goals []goal) []knob {
	// pieces holds every run of a name's text that starts where a knob could help.
	pieces := map[string]bool{}
	for _, g := range goals {
		name := withoutSuffix(g.Text)
		for start := range len(commonPrefix(name, g.wanted)) + 1 {
			if start > 0 && name[start-1] != '/' {
				continue
			}
			for end := start + 1; end <= len(name); end++ {
				if end == len(name) || strings.ContainsRune("/-", rune(name[end])) {
					pieces[name[start:end]] = true
				}
			}
		}
	}
	var knobs []knob
	walkValues(values, nil, func(path valuePath, value any) {
		text, _ := value.(string)
		seen := map[string]bool{}
		for _, word := range wordsIn(text) {
			word, _ = nameIn(word)
			// The name in a value may go on with a template, or be a host and a port with no path.
			literal, _, _ := strings.Cut(word, "{{")
			isPiece := pieces[strings.TrimRight(withoutSuffix(literal), "/-")] || pieces[word]
			// In a longer text, a plain word that equals the start of a name does so by chance.
			if isPiece && !seen[word] && (word == text || strings.ContainsAny(word, "/.:")) {
				seen[word] = true
				knobs = append(knobs, knob{path, word})
			}
		}
	})
	return knobs
}

func commonPrefix(a, b string) string {
	length := 0
	for length < min(len(a), len(b)) && a[length] == b[length] {
		length++
	}
	return a[:length]
}
