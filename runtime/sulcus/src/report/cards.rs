//! Model cards. They are a third party's Markdown, so only its emphasis, lists and tables are honoured.

use maud::{Markup, PreEscaped, html};
use pulldown_cmark::{Alignment, Event, HeadingLevel, Options, Parser, Tag, TagEnd};

use super::scores::title;
use crate::record::Record;

pub fn section(record: &Record, open: bool) -> Markup {
    let cards: Vec<_> = record.plugins.iter().filter(|(_, result)| !result.card.trim().is_empty()).collect();
    html! {
        @if !cards.is_empty() {
            section.cards {
                h2 { "Model cards" }
                @for (name, result) in cards {
                    details open[open] {
                        summary {
                            (title(name, result))
                            small { (name) " " (result.version) ", bundle " (format!("{:.12}", result.bundle_sha256)) }
                        }
                        .card { (markdown(&result.card)) }
                    }
                }
            }
        }
    }
}

fn markdown(text: &str) -> Markup {
    let mut events = Parser::new_ext(text, Options::ENABLE_TABLES).peekable();
    if events.next_if(|event| matches!(event, Event::Start(Tag::Heading { level: HeadingLevel::H1, .. }))).is_some() {
        events.find(|event| matches!(event, Event::End(TagEnd::Heading(_))));
    }
    let mut addresses = Vec::new();
    let tamed = events.filter_map(|event| match event {
        Event::Html(text) | Event::InlineHtml(text) => Some(Event::Text(text)),
        Event::Start(Tag::Link { link_type, dest_url, .. } | Tag::Image { link_type, dest_url, .. }) => {
            let is_shown = matches!(link_type, pulldown_cmark::LinkType::Autolink | pulldown_cmark::LinkType::Email);
            addresses.push((!is_shown).then_some(dest_url));
            None
        }
        Event::End(TagEnd::Link | TagEnd::Image) => Some(Event::Text(format!(" ({})", addresses.pop()??).into())),
        Event::Start(Tag::Heading { .. }) => Some(Event::Html("<h4>".into())),
        Event::End(TagEnd::Heading(_)) => Some(Event::Html("</h4>".into())),
        Event::Start(Tag::Table(columns)) => Some(Event::Start(Tag::Table(vec![Alignment::None; columns.len()]))),
        other => Some(other),
    });
    let mut out = String::new();
    pulldown_cmark::html::push_html(&mut out, tamed);
    PreEscaped(out)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_card_keeps_its_structure_and_can_neither_run_nor_fetch_anything() {
        let card = "# Title\n## Data\n**IXI** <b onclick=x>a</b> [b](javascript:x) ![c](http://d.example/e) \
                    <http://f.example>\n\n<script>g</script>\n\n|h|\n|-:|\n|i|\n";
        let html = markdown(card).0;
        assert!(html.starts_with("<h4>Data</h4>") && html.contains("<strong>IXI</strong>"), "{html}");
        assert!(html.contains("c (http://d.example/e) http://f.example</p>") && html.contains("<td>i</td>"), "{html}");
        assert!(["<b ", "<a", "<img", "<script", "style="].iter().all(|markup| !html.contains(markup)), "{html}");
    }
}
