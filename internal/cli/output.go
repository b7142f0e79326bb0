package cli

import (
	"encoding/json"
	"errors"
	"io"

	"github.com/spf13/cobra"
)

// outputFormat is the value of the -o flag.
type outputFormat string

const (
	formatText outputFormat = "text"
	formatJSON outputFormat = "json"
)

func addOutputFlag(cmd *cobra.Command) *outputFormat {
	format := formatText
	cmd.Flags().VarP(&format, "output", "o", "output format: text or json")
	return &format
}

func (f *outputFormat) String() string { return string(*f) }

func (f *outputFormat) Type() string { return "format" }

func (f *outputFormat) Set(text string) error {
	if text != string(formatText) && text != string(formatJSON) {
		return errors.New("use text or json")
	}
	*f = outputFormat(text)
	return nil
}

func printJSON[T any](w io.Writer, value T) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}
