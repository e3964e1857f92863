-- Sends every MR series to Sulcus once it has stopped growing. Sulcus chooses the 3D T1 series itself.
function OnStableSeries(series, tags)
  if tags["Modality"] == "MR" then
    RestApiPost("/modalities/sulcus/store", DumpJson({ Resources = { series }, Synchronous = false }))
  end
end
