//! A scan's way through the API, with each answer held to the OpenAPI document.

use serde_json::{Value, json};
use sulcus_tests::{Daemon, exits, root, sulcus};

use super::Http;

const NAME: &str = "Müller_Anna";

/// Whether a value has the form that a schema gives it, with no undocumented field.
fn fits(value: &Value, schema: &Value, document: &Value) -> bool {
    if let Some(reference) = schema["$ref"].as_str() {
        return fits(value, document.pointer(&reference[1..]).unwrap(), document);
    }
    if let Some(choices) = schema["oneOf"].as_array() {
        return choices.iter().any(|choice| fits(value, choice, document));
    }
    let is =
        |kind: &str| schema["type"] == kind || schema["type"].as_array().is_some_and(|all| all.contains(&kind.into()));
    match value {
        Value::Null => is("null"),
        Value::Bool(_) => is("boolean"),
        Value::Number(number) => is("number") || is("integer") && !number.is_f64(),
        Value::String(_) => is("string") && schema["enum"].as_array().is_none_or(|all| all.contains(value)),
        Value::Array(items) => is("array") && items.iter().all(|item| fits(item, &schema["items"], document)),
        Value::Object(fields) => {
            let mut required = schema["required"].as_array().into_iter().flatten();
            let field_fits = |(name, field): (&String, _)| {
                let of_field = schema["properties"].get(name).or(schema.get("additionalProperties"));
                of_field.map_or(schema.get("properties").is_none(), |schema| fits(field, schema, document))
            };
            is("object")
                && required.all(|name| fields.contains_key(name.as_str().unwrap()))
                && fields.iter().all(field_fits)
        }
    }
}

#[test]
fn an_upload_is_scored_found_and_counted_as_the_document_says() {
    let folder = tempfile::tempdir().unwrap();
    let mut daemon = Daemon::start(folder.path(), "", &[]);
    let http = Http::of(folder.path());
    let document = http.call("/api/openapi.json", &[]).json();
    let checked = |code: u16, route: &str, path: &str, args: &[&str]| {
        let (reply, method) = (http.call(path, args), if args.is_empty() { "get" } else { "post" });
        assert_eq!(reply.code, code, "{path}: {}", reply.body);
        let schema =
            &document["paths"][route][method]["responses"][code.to_string()]["content"]["application/json"]["schema"];
        assert!(fits(&reply.json(), schema, &document), "{path}: {}", reply.body);
        reply.json()
    };
    let get = |route: &str| checked(200, route, route, &[]);
    let list = |code, query: &str| checked(code, "/api/scans", &format!("/api/scans?{query}"), &[]);
    let upload = |code, args: &[&str]| checked(code, "/api/scans", "/api/scans", args);

    let head = root().join("runtime/vbm/assets/colin27.nii.gz");
    let form = format!("file=@{};filename=../../{NAME}/t1.nii.gz", head.display());
    assert!(upload(400, &["-F", "age=old", "-F", &form]).to_string().contains("years"));
    upload(422, &["-F", "file=words;filename=notes.txt"]);
    let accepted = upload(202, &["-F", &form, "-F", "age=33", "-F", "sex=male"]);
    let id = accepted["ids"][0].as_str().unwrap();
    std::fs::write(folder.path().join("cut.nii.gz"), &std::fs::read(head).unwrap()[..20_000]).unwrap();
    upload(202, &["-F", &format!("file=@{}", folder.path().join("cut.nii.gz").display())]);
    daemon.wait_for("both results", |_| {
        (get("/api/status")["totals"] == json!({"done": 1, "refused": 1, "skipped": 0, "failed": 0})).then_some(())
    });

    let detail = checked(200, "/api/scans/{id}", &format!("/api/scans/{id}"), &[]);
    assert_eq!(detail["result"]["subject"], json!({ "age": 33.0, "sex": "M" }));
    assert!(
        std::path::Path::new(detail["scan"]["path"].as_str().unwrap())
            .starts_with(folder.path().canonicalize().unwrap().join("state"))
    );
    assert!(http.call(&format!("/api/scans/{id}/files/report.html"), &[]).body.contains("not a medical device"));
    for path in [format!("{id}/files/..%2F..%2Fstate%2Ftoken"), "..%2Fstate/files/token".into(), "none".into()] {
        assert_eq!(http.call(&format!("/api/scans/{path}"), &[]).failure(), (404, "not_found".into()), "{path}");
    }

    let norms = checked(200, "/api/scans/{id}/norms", &format!("/api/scans/{id}/norms"), &[]);
    let near_age = norms["ages_years"].as_array().unwrap().iter().position(|age| age == 34.0).unwrap();
    let [low, median, _]: [f64; 3] =
        serde_json::from_value(norms["regions_ml"]["hippocampus_left"][near_age].clone()).unwrap();
    let [ml, z] = ["ml", "z"].map(|key| detail["result"]["regions"]["hippocampus_left"][key].as_f64().unwrap());
    assert!((2.0 * (ml / median).ln() / (median / low).ln() - z).abs() < 0.15, "the chart agrees with the z-score");

    assert_eq!(list(200, "q=M%C3%9Cller")["scans"][0]["id"], id);
    assert_eq!(list(200, "status=refused")["scans"][0]["reason"]["code"], "truncated");
    let first = list(200, "limit=1");
    let second = list(200, &format!("limit=1&cursor={}", first["next"].as_str().unwrap()));
    assert!(second["next"].is_null() && second["scans"][0]["id"] != first["scans"][0]["id"]);
    for wrong in ["limit=0", "status=finished", "search=x"] {
        list(400, wrong);
    }
    assert_eq!(checked(200, "/api/retry", "/api/retry", &["--json", "{}"])["queued"], 0);
    checked(404, "/api/rescore", "/api/rescore", &["--json", r#"{"ids": ["none"]}"#]);
    for route in ["/healthz", "/readyz", "/api/atlas"] {
        get(route);
    }

    let metrics = daemon.wait_for("both counted", |_| {
        Some(http.call("/metrics", &[]).body).filter(|text| text.matches("sulcus_scans_total{").count() == 2)
    });
    assert!(metrics.contains("sulcus_scans_total{status=\"refused\",reason=\"truncated\"} 1"), "{metrics}");
    assert!(metrics.contains("sulcus_results{status=\"done\"} 1") && !metrics.contains(id), "{metrics}");
    assert!(!metrics.contains("Anna") && !daemon.log().contains("Anna"));

    let run = |code, args: &[&str]| exits(code, sulcus(folder.path()).args(args));
    assert!(run(0, &["status"]).contains("1 done, 1 refused"));
    assert!(run(0, &["status", "cut.nii"]).contains("truncated: "));
    assert!(run(1, &["status", "nobody"]).contains("No scan matches"));
    assert!(run(0, &["export"]).contains(id));
}
