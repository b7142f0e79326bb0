package document

import (
	"fmt"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// MaxBytes holds an export of ten thousand Services, and ten times what the API server takes in one object.
	MaxBytes = 16 << 20
	// maxValues bounds the memory that one text can take, with its aliases expanded, to some hundred megabytes.
	maxValues = 1_000_000
	// maxDocuments is more than fit in MaxBytes unless most of them are next to empty.
	maxDocuments = 100_000
	// maxDepth is twice the nesting of the deepest CRDs that may share a file with the configuration.
	maxDepth = 100
)

// Text decodes UTF-8, or UTF-16 with a byte order mark. After an error it returns the text up to it.
func Text(data []byte) (string, error) {
	decoded, _, err := transform.Bytes(unicode.BOMOverride(encoding.UTF8Validator), data)
	return string(decoded), err
}

// Read is Parse for the bytes of a file.
func Read(data []byte) ([]*Node, []Fault) {
	if len(data) > MaxBytes {
		return nil, []Fault{tooManyBytes}
	}
	text, err := Text(data)
	if err != nil {
		line := 1 + strings.Count(text, "\n")
		return nil, []Fault{newFault(line, Unreadable, "the line has a byte that is not UTF-8", saveAsUTF8)}
	}
	return Parse(text)
}

// Parse returns the documents of a text, with the items of a List in its place. A document that cannot be read gives
// a fault, and does not keep the others from being read.
func Parse(text string) ([]*Node, []Fault) {
	// The YAML parser builds a whole document before anything can be counted, so a flood is turned away first.
	count := func(mark string) int { return strings.Count(text, mark) }
	if max(count("\n"), count(","), count("[")+count("{"), count("- ")+count("? ")) > maxValues {
		return nil, []Fault{*tooManyValues(0)}
	}
	if count("\n---")+count("\n...") > maxDocuments {
		return nil, []Fault{tooManyDocuments}
	}
	roots, faults, isJSON := readJSON(text)
	if !isJSON {
		roots, faults = readYAML(text)
	}
	var documents []*Node
	for _, root := range roots {
		documents, faults = flatten(root, documents, faults)
	}
	if len(documents)+len(faults) > maxDocuments {
		return nil, []Fault{tooManyDocuments}
	}
	return documents, faults
}

const (
	saveAsUTF8 = "save the file as plain text in UTF-8"
	splitFile  = "split it into several files"
)

var (
	tooManyBytes = newFault(0, TooLarge,
		fmt.Sprintf("the text is larger than the limit of %d MiB", MaxBytes>>20), splitFile)
	tooManyDocuments = newFault(0, TooLarge,
		fmt.Sprintf("the text has more documents than the limit of %d", maxDocuments), splitFile)
)

// flatten appends a document or, if it is a List, its items.
func flatten(n *Node, documents []*Node, faults []Fault) ([]*Node, []Fault) {
	if fault := missingSeparator(n); fault != nil {
		return documents, append(faults, *fault)
	}
	items := n.Get("items")
	switch {
	case n.Type == Null:
	case items != nil && (items.Type == List || items.Type == Null) &&
		strings.HasSuffix(n.Get("kind").String(), "List"):
		for _, item := range items.Items {
			inheritKind(item, n)
			documents, faults = flatten(item, documents, faults)
		}
	default:
		documents = append(documents, n)
	}
	return documents, faults
}

// inheritKind completes an item of a list such as ServiceList, in which the API server names the kind only once.
func inheritKind(item, list *Node) {
	kind := strings.TrimSuffix(list.Get("kind").String(), "List")
	if kind != "" && item.Type == Map && item.Get("kind") == nil && item.Get("apiVersion") == nil {
		item.Fields = append(item.Fields,
			Field{"kind", item.Line, &Node{Type: String, Line: item.Line, Text: kind}},
			Field{"apiVersion", item.Line, &Node{Type: String, Line: item.Line, Text: list.Get("apiVersion").String()}})
	}
}

func missingSeparator(n *Node) *Fault {
	for _, f := range n.Fields {
		if f.Key != "apiVersion" && f.Key != "kind" && f.Key != "items" {
			continue
		}
		if first := n.field(f.Key); first.Value != f.Value {
			const cause = "two objects run together, and a lenient reader would keep only the last"
			return new(newFault(f.Line, DuplicateKey, fmt.Sprintf("duplicate key %q: %s", f.Key, cause),
				"add the missing --- line between them"))
		}
	}
	return nil
}

// budget is how many more values and bytes a text may expand to.
type budget struct{ values, bytes int }

// budgetFor ties the growth through aliases to the size of the text, or many small texts could each take the most.
// Ordinary YAML has a value in every ten bytes, so this leaves room for twenty times that.
func budgetFor(text string) budget {
	const slack = 500
	return budget{values: min(maxValues, 2*(len(text)+slack)), bytes: min(2*MaxBytes, 20*(len(text)+slack))}
}

func (b *budget) spend(line, depth int, text string) *Fault {
	b.values--
	b.bytes -= len(text)
	switch {
	case depth > maxDepth:
		return tooDeep(line)
	case b.spent():
		return tooManyValues(line)
	}
	return nil
}

func (b *budget) spent() bool { return b.values < 0 || b.bytes < 0 }

func tooDeep(line int) *Fault {
	return new(newFault(line, TooLarge, fmt.Sprintf("the nesting is deeper than the limit of %d levels", maxDepth),
		"look for brackets left open, or an alias inside its own anchor"))
}

func tooManyValues(line int) *Fault {
	const detail = "the text is past the limit of %d lines or values, or its aliases expand it more than twentyfold"
	return new(newFault(line, TooLarge, fmt.Sprintf(detail, maxValues), splitFile+", or use fewer aliases"))
}
